version: 1
about: Twenty-four desktop computers on a gigabit Ethernet switch. Illustrative figures.
cluster:
  hosts: 24
  prefix: pc-
  cores: 4
  speed: 8Gf
  bandwidth: 1Gbps
  latency: 25us
  memory: {bandwidth: 6GB/s, latency: 400ns}
dram: {bandwidth: 25GB/s}
mpi:
  send-overhead: [{time: 2us}]
  receive-overhead: [{time: 2us}]
storage: {bandwidth: 100MB/s, latency: 1ms}
