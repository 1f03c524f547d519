//! What users write: the YAML format as Rust data. SimGrid's XML is read into the same types.
//!
//! ```
//! use maquette_platforms::description::{Cluster, Description};
//! use maquette_platforms::{Bandwidth, Seconds};
//!
//! let cluster = Cluster::flat(64, Bandwidth::gbps(100.0), Seconds::micros(1.0)).cores(8);
//! let platform = Description::new("mine").with_cluster(cluster).build()?;
//! assert_eq!(platform.topology.host_count(), 64);
//! # Ok::<(), maquette_platforms::Error>(())
//! ```

/// Declares parts of the format: keys are in kebab case, and unknown ones are mistakes.
macro_rules! parts {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        $item
    )*};
}

/// Declares the choices of a key.
macro_rules! choices {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        $item
    )*};
}

mod builder;
mod disturbances;
mod hardware;
mod timing;

pub use disturbances::*;
pub use hardware::*;
pub use timing::*;

use crate::Behaviours;

/// The version of the format that this program reads and writes.
pub const VERSION: u32 = 1;

/// Declares a description and a zone, which both have these keys for their members and routes.
macro_rules! with_members {
    ($($(#[$doc:meta])* $key:ident: $value:ty,)*) => {
        parts! {
            /// A machine and its timing model.
            #[serde(default)]
            pub struct Description {
                /// The version of the format: 1, which is also assumed.
                #[schemars(range(min = 1, max = 1))]
                pub version: Option<u32>,
                /// What to call the platform; by default, its file's name.
                pub name: Option<String>,
                /// What it models, and where its figures come from.
                pub about: Option<String>,
                /// Whose defaults apply to what the description leaves out.
                pub conventions: Option<Conventions>,
                $($(#[$doc])* pub $key: $value,)*
                /// The processor of hosts that describe none.
                pub processor: Option<Processor>,
                /// Transfers inside hosts that do not describe them.
                pub memory: Option<Channel>,
                /// The main memory of hosts that describe none.
                pub dram: Option<Dram>,
                /// Faster or slower cores and memories, on all hosts at once.
                pub scale: Scale,
                /// Hosts that differ from the rest of their cluster.
                pub exceptions: Vec<Exception>,
                /// How transfers take time.
                pub network: Network,
                /// Protocols, software costs and collective algorithms.
                pub mpi: Mpi,
                /// How the program's computation takes time.
                pub compute: Compute,
                /// The file system behind MPI-IO.
                pub storage: Storage,
                /// Seeded noise in computation.
                pub variability: Variability,
                /// Ranks or hosts that compute slowly.
                pub stragglers: Vec<Straggler>,
                /// Other users' messages.
                pub traffic: Vec<Traffic>,
                /// Hosts and links that slow down or fail at set times.
                pub events: Vec<Event>,
            }

            /// A part of the network with its own routing.
            #[serde(default)]
            pub struct Zone {
                /// What routes and links call it.
                pub name: String,
                /// The host or router through which messages leave it; by default, its only router or member.
                pub gateway: Option<String>,
                $($(#[$doc])* pub $key: $value,)*
            }
        }

        impl Description {
            /// Exchanges the top level's members and routing with those of `zone`.
            pub(crate) fn swap_zone(&mut self, zone: &mut Zone) {
                $(std::mem::swap(&mut self.$key, &mut zone.$key);)*
            }
        }
    };
}

with_members! {
    /// The only cluster; short for a list of one under `clusters`.
    cluster: Option<Cluster>,
    /// Regular clusters.
    clusters: Vec<Cluster>,
    /// How routes are found between the clusters, hosts, routers and zones at this level.
    routing: Option<Routing>,
    /// Single hosts.
    hosts: Vec<Host>,
    /// Switches and routers: places that run nothing.
    routers: Vec<Router>,
    /// Parts of the network with their own routing.
    zones: Vec<Zone>,
    /// Links outside clusters.
    links: Vec<Link>,
    /// Paths over those links.
    routes: Vec<Route>,
    /// Paths that take precedence over the routing.
    bypasses: Vec<Route>,
    /// With `star` or `vivaldi` routing, each member's links to and from the centre.
    spokes: Vec<Spoke>,
    /// With `star` routing, a link that every route crosses.
    backbone: Option<String>,
    /// With `floyd` routing, the members in the order that breaks ties.
    order: Vec<String>,
}

choices! {
    /// Whose defaults apply.
    pub enum Conventions {
        /// A lone message takes latency + size / bandwidth, and collectives are MPICH's.
        Plain,
        /// Those of SimGrid's `smpirun`.
        Simgrid,
    }
}

impl Description {
    /// The JSON schema of the format, for editors.
    pub fn json_schema() -> String {
        let generator = schemars::generate::SchemaSettings::draft07().into_generator();
        let mut schema = generator.into_root_schema_for::<Description>();
        let mut drop_default = |schema: &mut schemars::Schema| drop(schema.remove("default"));
        schemars::transform::Transform::transform(
            &mut schemars::transform::RecursiveTransform(&mut drop_default),
            &mut schema,
        );
        format!("{:#}\n", schema.as_value())
    }

    /// The description as a YAML file.
    pub fn to_yaml(&self) -> String {
        maquette_text::yaml::write(
            &Description { version: Some(VERSION), ..self.clone() },
            &["cluster", "memory"],
        )
    }

    pub(crate) fn behaviours(&self) -> Behaviours {
        match self.conventions {
            None | Some(Conventions::Plain) => Behaviours::PLAIN,
            Some(Conventions::Simgrid) => Behaviours::SIMGRID,
        }
    }
}
