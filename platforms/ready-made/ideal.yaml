version: 1
about: A host for each rank, with messages that take no time.
cluster: {}
network:
  model: ideal
