<?xml version='1.0'?>
<platform version="4.1">
  <config><prop id="smpi/os" value="0:1e-6:1e-9;1024:2e-6:0"/><prop id="smpi/bw-factor" value="0:0.5;65472:0.9"/></config>
  <zone id="world" routing="Full">
    <cluster id="c" prefix="n" suffix=".lab" radical="0-3" speed="1Gf,2Gf" bw="1GBps" lat="1us" topology="FAT_TREE" topo_parameters="2;2,2;1,2;1,1" router_id="out"/>
    <zone id="z" routing="Floyd">
      <host id="a" speed="1Gf" core="2"><prop id="smpi/or" value="0:1e-6:0"/></host>
      <router id="r"/>
      <link id="l" bandwidth="1.1GiBps" latency="0.1ms" sharing_policy="SPLITDUPLEX"/>
      <route src="a" dst="r"><link_ctn id="l" direction="UP"/></route>
    </zone>
    <link id="wan" bandwidth="1e8" latency="0.01"/>
    <zoneRoute src="c" dst="z" gw_src="out" gw_dst="r"><link_ctn id="wan"/></zoneRoute>
  </zone>
  <trace id="t">
    0 1
    0.0001 0.5
  </trace>
  <trace_connect kind="SPEED" trace="t" element="a"/>
</platform>
