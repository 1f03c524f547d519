cluster: {hosts: 4, cores: 2, bandwidth: 1GB/s, latency: 1us}
processor:
  frequency: 2.4GHz
  caches: [{size: 48KiB, ways: 12, line: 64}, {size: 2MiB, random-miss: 140}]
  costs: {divide: 8, copied-byte: 0.04}
network:
  latency-factor: [{factor: 1}, {above: 64KiB, factor: 3}]
  bandwidth-factor: [{factor: 0.6}, {above: 8KiB, factor: 0.95}]
  envelope: 16
  tcp-window: 4MiB
  rtt-weight: 20537
  cross-traffic: 5%
  precision: 1ns
mpi:
  eager-below: 16KiB
  detached-below: 32KiB
  send-overhead: [{time: 150ns}, {above: 1KiB, time: 300ns, per-byte: 20ps}]
  poll: 100ns
  init: 1ms
  algorithms: {bcast: binomial}
compute: {host-speed: 20Gf, threshold: 1us}
variability: {host-speed: 3%, burst: 1%, detours: [{every: 10ms, length: 50us}]}
stragglers:
  - {ranks: "1,2-3", slowdown: 2}
  - {hosts: node-1, slowdown: 10, start: 1ms, stop: 3s}
  - {share: 50%, slowdown: 1.5}
events:
  - {at: 1us, hosts: "node-[0-2]", speed: 50%, lasts: 2ms}
  - {at: 0, links: cluster_link_1, bandwidth: 1Gbps, latency: 2us, lasts: 100ms}
  - {at: 10s, hosts: node-3, state: down}
