//! Hosts, links and how they are joined.

use std::collections::BTreeMap;

use maquette_text::{Bandwidth, Bytes, Frequency, Seconds, Speed};

use crate::Costs;

macro_rules! cluster {
    ($($(#[$doc:meta])* $key:ident: $value:ty,)*) => { parts! {
        /// Equal hosts on a regular network: one switch, unless a topology is given.
        #[serde(default)]
        pub struct Cluster {
            /// What routes and links call it; `cluster` by default.
            pub name: Option<String>,
            /// How many hosts. By default as many as the topology has, or on one switch as the ranks need.
            pub hosts: Option<u32>,
            /// What host names start with; by default the cluster's name and a dash, or else `node-`.
            pub prefix: Option<String>,
            /// The numbers in host names, such as `1-8,12` or `001-128`; from 0 by default.
            #[schemars(extend("type" = ["string", "integer"]))]
            pub numbers: Option<String>,
            /// What host names end with.
            pub suffix: Option<String>,
            /// Each core's speed. Without it, cores are like this machine's, and declared flops run at 10Gf.
            pub speed: Option<Speed>,
            /// Cores in each host; 1 by default.
            pub cores: Option<u32>,
            /// Clock, caches and costs, for counted computation.
            pub processor: Option<Processor>,
            /// Transfers inside a host.
            pub memory: Option<Channel>,
            /// The main memory and the last cache that a host's cores share.
            pub dram: Option<Dram>,
            /// Each cable's bandwidth.
            pub bandwidth: Option<Bandwidth>,
            /// Each cable's latency. A message through one switch crosses two cables.
            pub latency: Option<Seconds>,
            /// How transfers share a cable; `duplex` by default.
            pub sharing: Option<Sharing>,
            /// On one switch, a link that every message crosses.
            pub backbone: Option<Channel>,
            /// The most that a host or a switch carries, in all directions together.
            pub limiter: Option<Bandwidth>,
            $($(#[$doc])* pub $key: Option<$value>,)*
            /// A name for the router through which messages leave the cluster.
            pub gateway: Option<String>,
            /// SimGrid's properties of each host.
            pub properties: BTreeMap<String, String>,
        }
    } };
}
crate::shape::with_shapes!(cluster);

parts! {
    /// A fat tree. Each list has an entry for each level of switches, from the hosts upward.
    pub struct FatTree {
        /// The children of each switch. Their product is the number of hosts.
        pub down: Vec<u32>,
        /// The parents of each host or switch below the level.
        pub up: Vec<u32>,
        /// The cables between a child and each parent; 1 by default.
        #[serde(default)]
        pub parallel: Vec<u32>,
    }

    /// A dragonfly: groups of chassis of routers of hosts.
    pub struct Dragonfly {
        /// Groups. A global link joins each pair.
        pub groups: u32,
        /// Chassis in a group; 1 by default. Their equally numbered routers are joined.
        pub chassis: Option<u32>,
        /// Routers in a chassis. Each pair is joined.
        pub routers: u32,
        /// Hosts on a router.
        pub hosts: u32,
        /// Cables in a link between groups; 1 by default.
        pub group_cables: Option<u32>,
        /// Cables in a link between chassis; 1 by default.
        pub chassis_cables: Option<u32>,
        /// Cables in a link between the routers of a chassis; 1 by default.
        pub router_cables: Option<u32>,
    }

    /// A link without a name of its own: a backbone, or a host's memory.
    pub struct Channel {
        /// Its bandwidth; for memory, 10GB/s by default.
        pub bandwidth: Option<Bandwidth>,
        /// Its latency; none by default.
        pub latency: Option<Seconds>,
        /// By default `shared` for a backbone and `fatpipe` for memory.
        pub sharing: Option<Sharing>,
    }

    /// A host's main memory. Where it is described, the host's cores share it and the last cache.
    pub struct Dram {
        /// What all of a host's cores can draw together, as STREAM's triad reports it.
        pub bandwidth: Option<Bandwidth>,
        /// Its NUMA domains, each with an equal part of the bandwidth; 1 by default.
        pub domains: Option<u32>,
    }

    /// Factors that apply to every host, after all else.
    #[serde(default)]
    pub struct Scale {
        /// Cores are so many times as fast, for measured, counted and declared work alike.
        pub speed: Option<f64>,
        /// Main memories have so many times their bandwidth.
        pub dram: Option<f64>,
    }

    /// One computer.
    pub struct Host {
        /// Its name, unique in the platform.
        pub name: String,
        /// Each core's speed. Without it, cores are like this machine's, and declared flops run at 10Gf.
        pub speed: Option<Speed>,
        /// Its cores; 1 by default.
        pub cores: Option<u32>,
        /// Clock, caches and costs, for counted computation.
        pub processor: Option<Processor>,
        /// Transfers inside it.
        pub memory: Option<Channel>,
        /// The main memory and the last cache that its cores share.
        pub dram: Option<Dram>,
        /// For `vivaldi` routing: x, y and height, in milliseconds.
        pub coordinates: Option<[f64; 3]>,
        /// SimGrid's properties. `smpi/os`, `smpi/ois` and `smpi/or` set the host's overheads.
        #[serde(default)]
        pub properties: BTreeMap<String, String>,
    }

    /// Hosts that differ from the rest of their cluster.
    pub struct Exception {
        /// Their names, such as `node-3`, `node-[0-3,7]` or `gpu-*`.
        pub hosts: String,
        /// Each core's speed.
        pub speed: Option<Speed>,
        /// Cores in each.
        pub cores: Option<u32>,
        /// Clock, caches and costs.
        pub processor: Option<Processor>,
        /// Transfers inside each.
        pub memory: Option<Channel>,
        /// The main memory and the last cache that the cores of each share.
        pub dram: Option<Dram>,
    }

    /// A core, as counted computation sees it.
    #[serde(default)]
    pub struct Processor {
        /// Its clock. By default 3GHz at a speed of 10Gf, and in proportion at others.
        pub frequency: Option<Frequency>,
        /// One to three data caches, nearest first.
        pub caches: Vec<Cache>,
        /// Cycles for each counted event.
        pub costs: Option<Costs>,
    }

    /// A set-associative data cache. Each core has its own, but those of a host with `dram` share the last.
    pub struct Cache {
        /// Its capacity.
        pub size: Bytes,
        /// Bytes in a line; 64 by default.
        pub line: Option<Bytes>,
        /// Lines in a set; by default 8 at the first level and 16 beyond.
        pub ways: Option<u32>,
        /// Cycles added by a miss that no prefetcher foresees.
        pub random_miss: Option<f64>,
        /// Cycles added by a miss that continues a stream.
        pub sequential_miss: Option<f64>,
    }

    /// A switch or a router. Its name alone will do.
    #[schemars(extend("type" = ["object", "string"]))]
    pub struct Router {
        /// Its name, unique among hosts and routers.
        pub name: String,
        /// For `vivaldi` routing: x, y and height, in milliseconds.
        pub coordinates: Option<[f64; 3]>,
    }

    /// A link outside clusters.
    pub struct Link {
        /// Its name; by default, those of its ends joined by `--`.
        pub name: Option<String>,
        /// The two hosts, routers, clusters or zones that it joins. Without them, only routes use it.
        pub between: Option<[String; 2]>,
        /// Its bandwidth.
        pub bandwidth: Bandwidth,
        /// Its latency; none by default.
        pub latency: Option<Seconds>,
        /// How transfers share it; `duplex` by default.
        pub sharing: Option<Sharing>,
    }

    /// A path between two members of a zone.
    pub struct Route {
        /// Where it starts.
        pub from: String,
        /// Where it ends.
        pub to: String,
        /// Its links, in order. `name:down` crosses a duplex link backward.
        #[serde(default)]
        pub via: Vec<String>,
        /// Whether it also serves the other direction; it does by default.
        pub symmetric: Option<bool>,
        /// The host or router of `from` at which it starts; by default, its gateway.
        pub from_gateway: Option<String>,
        /// The host or router of `to` at which it ends; by default, its gateway.
        pub to_gateway: Option<String>,
    }

    /// A member's links to and from the centre of a star.
    pub struct Spoke {
        /// The host, router, cluster or zone.
        pub member: String,
        /// The link on which it sends.
        pub up: String,
        /// The link on which it receives.
        pub down: String,
    }
}

choices! {
    /// How concurrent transfers use a link.
    pub enum Sharing {
        /// Each direction has the whole bandwidth, shared among its transfers.
        Duplex,
        /// Transfers in both directions share the bandwidth.
        Shared,
        /// Each transfer may use the whole bandwidth.
        Fatpipe,
    }

    /// How routes are found between the members of a zone.
    pub enum Routing {
        /// Over the fewest links. This is the default.
        Shortest,
        /// With the least latency.
        Fastest,
        /// Over the fewest links, with ties broken as by the Floyd-Warshall algorithm.
        Floyd,
        /// Only those declared.
        Full,
        /// Up the sender's spoke, across the backbone, and down the receiver's.
        Star,
        /// As a star, with a latency computed from coordinates.
        Vivaldi,
        /// There are none.
        None,
    }
}
