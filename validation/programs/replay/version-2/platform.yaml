version: 1
cluster: {bandwidth: 10Gbps, latency: 2us}
