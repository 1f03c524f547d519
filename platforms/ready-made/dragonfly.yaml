version: 1
about: 8,192 hosts of 64 cores in a dragonfly of 32 groups. Illustrative figures.
cluster:
  dragonfly: {groups: 32, routers: 32, hosts: 8, group-cables: 4}
  cores: 64
  speed: 20Gf
  bandwidth: 200Gbps
  latency: 350ns
  memory: {bandwidth: 12GB/s, latency: 200ns}
dram: {bandwidth: 400GB/s, domains: 4}
storage: {bandwidth: 1TB/s, latency: 200us}
