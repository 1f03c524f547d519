version: 1
about: Two unequal clusters joined by a wide-area link. Illustrative figures.
clusters:
  - {name: east, hosts: 16, cores: 8, speed: 10Gf, bandwidth: 25Gbps, latency: 2us}
  - {name: west, hosts: 8, cores: 16, speed: 20Gf, bandwidth: 100Gbps, latency: 1us}
dram: {bandwidth: 100GB/s}
links:
  - {name: wan, between: [east, west], bandwidth: 10Gbps, latency: 10ms}
