version: 1
clusters:
  - {name: a, numbers: "01-04,7", cores: 2, speed: 1Gf, bandwidth: 1GB/s, latency: 1us, backbone: {bandwidth: 2GB/s}}
  - {name: b, torus: [2, 3], bandwidth: 100Gbps, latency: 1us, limiter: 50Gbps, sharing: shared}
  - {name: c, fat-tree: {down: [2, 2], up: [1, 2], parallel: [1, 2]}, bandwidth: 1GB/s, latency: 0}
  - {name: d, dragonfly: {groups: 3, chassis: 2, routers: 2, hosts: 1, group-cables: 2}, bandwidth: 1GB/s, latency: 5ns}
hosts:
  - &desk {name: desk, cores: 4, memory: {bandwidth: 40GB/s, latency: 150ns}}
  - {<<: *desk, name: lap}
routers: [x]
links:
  - {between: [a, x], bandwidth: 10Gbps, latency: 4ms}
  - {between: [b, x], bandwidth: 10Gbps}
  - {between: [c, x], bandwidth: 10Gbps, sharing: fatpipe}
  - {between: [d, x], bandwidth: 10Gbps}
  - {name: dsl, between: [desk, x], bandwidth: 50Mbps}
  - {between: [lap, desk], bandwidth: 50Mbps}
routing: fastest
exceptions:
  - {hosts: "b-[0-1]", cores: 3, speed: 30Gf}
