# The machine of the lessons, with figures that make the arithmetic easy: a host for each rank, on one
# switch. A message crosses two cables, so it takes 10 us, and 1 us more for every 1,000 bytes.
version: 1
name: course
cluster:
  speed: 1Gf
  bandwidth: 1GB/s
  latency: 5us
compute:
  measure: false # Only the work that a program declares takes time, so your numbers equal the text's.
