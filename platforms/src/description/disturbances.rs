//! What makes a machine less than steady. Everything random follows the run's seed.

use maquette_text::{Bandwidth, Bytes, Fraction, Seconds};

parts! {
    /// Noise in computation.
    #[serde(default)]
    pub struct Variability {
        /// The relative standard deviation of the time that hosts take, drawn once for each.
        pub host_speed: Option<Fraction>,
        /// The relative standard deviation of each burst's length.
        pub burst: Option<Fraction>,
        /// Times when the operating system takes a rank's core.
        pub detours: Vec<Detour>,
    }

    /// A periodic interruption. Each rank has its own phase.
    pub struct Detour {
        /// Its period.
        pub every: Seconds,
        /// How long it lasts.
        pub length: Seconds,
    }

    /// Slow computation. Give one of `ranks`, `hosts` and `share`.
    pub struct Straggler {
        /// Ranks, such as `3` or `0-3,8`.
        #[schemars(extend("type" = ["string", "integer"]))]
        pub ranks: Option<String>,
        /// Hosts, such as `node-3`, `node-[0-3,7]` or `gpu-*`.
        pub hosts: Option<String>,
        /// Each host's chance of being one.
        pub share: Option<Fraction>,
        /// How many times as long their computation takes.
        pub slowdown: f64,
        /// When it begins; by default, at once.
        pub start: Option<Seconds>,
        /// When it ends; by default, never.
        pub stop: Option<Seconds>,
    }

    /// Background messages. Each source has one under way at most.
    pub struct Traffic {
        /// The hosts that send, such as `node-[0-15]`.
        pub from: String,
        /// The hosts among which each message's destination is drawn.
        pub to: String,
        /// Each message's size.
        pub size: Bytes,
        /// The time from one message's start to the next's; by default, they are back to back.
        pub every: Option<Seconds>,
        /// Whether those times are exponential, with `every` as their mean.
        pub poisson: Option<bool>,
        /// When it begins; by default, at once.
        pub start: Option<Seconds>,
        /// When it ends; by default, never.
        pub stop: Option<Seconds>,
    }

    /// A change to hosts or to links.
    pub struct Event {
        /// When it happens.
        pub at: Seconds,
        /// Hosts, such as `node-3` or `node-[0-3]`.
        pub hosts: Option<String>,
        /// Links, such as `wan` or `cluster_link_[0-3]`. A duplex link changes in both directions.
        pub links: Option<String>,
        /// The share of their described speed or bandwidth that is left.
        pub speed: Option<Fraction>,
        /// The links' new bandwidth.
        pub bandwidth: Option<Bandwidth>,
        /// The links' new latency.
        pub latency: Option<Seconds>,
        /// Whether they work.
        pub state: Option<State>,
        /// After this long they are as described again; by default, the change stays.
        pub lasts: Option<Seconds>,
        /// The period with which it happens again.
        pub every: Option<Seconds>,
    }
}

choices! {
    /// Whether a host or a link works.
    pub enum State {
        /// It does.
        Up,
        /// It has failed.
        Down,
    }
}
