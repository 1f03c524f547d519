version: 1
about: A host for each rank under LogGP, without contention. Illustrative figures.
cluster: {}
network:
  loggp: {latency: 1us, overhead: 200ns, gap: 100ns, gap-per-byte: 80ps}
