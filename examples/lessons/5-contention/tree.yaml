# Two racks of four hosts. Each rack's switch has one cable to the switch above.
version: 1
name: tree
cluster:
  fat-tree: {down: [4, 2], up: [1, 1]}
  bandwidth: 1GB/s
  latency: 5us
compute:
  measure: false
