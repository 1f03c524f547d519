version: 1
about: A single-core host for each rank, on one switch that never saturates. Illustrative figures.
cluster:
  bandwidth: 100Gbps
  latency: 500ns
