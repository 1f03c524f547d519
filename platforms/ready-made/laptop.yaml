version: 1
about: Eight cores that exchange messages through memory. Illustrative figures.
hosts:
  - name: laptop
    cores: 8
    memory: {bandwidth: 8GB/s, latency: 300ns}
dram: {bandwidth: 50GB/s}
storage: {bandwidth: 2GB/s, latency: 50us}
