<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <!-- 128 nodes, each with its own link to a switch that never saturates -->
  <zone id="world" routing="Full">
    <cluster id="crossbar" prefix="node-" suffix="" radical="0-127" speed="10Gf"
             bw="12.5GBps" lat="1us"/>
  </zone>
</platform>
