cluster: {hosts: 64, cores: 16, bandwidth: 100Gbps, latency: 1us}
