version: 1
about: 512 hosts of 16 cores in an 8 x 8 x 8 torus. Illustrative figures.
cluster:
  torus: [8, 8, 8]
  cores: 16
  bandwidth: 5GB/s
  latency: 200ns
dram: {bandwidth: 100GB/s}
