version: 1
about: 1,048,576 single-core hosts under a three-level fat tree at full bisection. Illustrative figures.
cluster:
  fat-tree: {down: [64, 128, 128], up: [1, 64, 128]}
  bandwidth: 200Gbps
  latency: 300ns
