version: 1
about: 1,024 hosts of 32 cores under a two-level fat tree, tapered 2:1. Illustrative figures.
cluster:
  fat-tree: {down: [32, 32], up: [1, 16]}
  cores: 32
  speed: 20Gf
  bandwidth: 200Gbps
  latency: 300ns
  memory: {bandwidth: 12GB/s, latency: 200ns}
dram: {bandwidth: 200GB/s, domains: 2}
storage: {bandwidth: 100GB/s, latency: 200us}
