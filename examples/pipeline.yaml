# A task graph that needs no code:  maquette run --workers 2 --timers pipeline.yaml
version: 1
tasks:
  - {id: read, time: 2ms, output: 12.5MB}
  - {id: left, name: solve, flops: 4e7, after: [read]}
  - {id: middle, name: solve, flops: 4e7, after: [read]}
  - {id: right, name: solve, flops: 4e7, after: [read], locality: 1}
  - {id: write, time: 1ms, after: [left, middle, right]}
