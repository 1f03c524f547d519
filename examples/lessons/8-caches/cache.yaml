# Hosts with one cache: 512 lines of 64 bytes, in 64 sets of 8.
version: 1
name: cache
cluster: {bandwidth: 1GB/s, latency: 5us}
processor:
  caches: [{size: 32KiB, ways: 8}]
