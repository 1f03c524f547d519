//! Checking a description and making its platform. Errors carry the keys that lead to the faulty value.

mod cluster;
mod disturbances;
mod hosts;
mod members;
mod routing;
mod timing;

use std::rc::Rc;

use maquette_sim_core::NetworkModel;
use maquette_text::{Error, Result, Under};

pub(crate) use self::timing::{costs_from_simgrid, factors_from_simgrid};
use crate::description::{VERSION, Zone};
use crate::{Description, Platform};

/// What building needs besides the description.
#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    /// For a description that has none.
    pub(crate) name: String,
    pub(crate) ranks: Option<u32>,
    /// The first host's speed before any `--cfg`.
    pub(crate) written_speed: Option<f64>,
    pub(crate) notes: Vec<String>,
}

pub(crate) fn check_version(version: u32) -> Result<()> {
    let error = || Error::new(format!("this program reads version {VERSION} of the format, not {version}"));
    let help = format!("write `version: {VERSION}`, or use a newer Maquette");
    if version == VERSION { Ok(()) } else { Err(error().help(help).under("version")) }
}

/// The speed of the host that will be numbered zero, before any exception.
pub(crate) fn first_speed(description: &mut Description) -> Option<f64> {
    fn within(zone: &Zone) -> Option<f64> {
        let clustered = zone.cluster.iter().chain(&zone.clusters).map(|cluster| cluster.speed);
        let first = clustered.chain(zone.hosts.iter().map(|host| host.speed)).next();
        first.map(hosts::speed).or_else(|| zone.zones.iter().find_map(within))
    }
    let mut world = Zone::default();
    description.swap_zone(&mut world);
    let speed = within(&world);
    description.swap_zone(&mut world);
    speed
}

pub(crate) fn platform(mut description: Description, context: &Context) -> Result<Platform> {
    check_version(description.version.unwrap_or(VERSION))?;
    let Some(first_speed) = context.written_speed.or(first_speed(&mut description)) else {
        return Err(Error::new("the platform has no host").help("add a `cluster`, or a list of `hosts`"));
    };
    let mut world = Zone::default();
    description.swap_zone(&mut world);
    let description = &description;

    let network = timing::network(description).under("network")?;
    let mut builder = members::Builder {
        machine: Default::default(),
        description,
        default_kind: hosts::default_kind(description)?,
        uses_links: matches!(network, NetworkModel::Flow(_)),
        ranks: context.ranks,
        notes: context.notes.clone(),
    };
    builder.add_world(&world)?;
    let members::Builder { mut machine, mut notes, .. } = builder;
    machine.free_gaps = description.behaviours().free_gaps;
    routing::add(&mut machine, &world)?;
    hosts::add_exceptions(&mut machine, &description.exceptions)?;
    hosts::scale(&mut machine, &description.scale).under("scale")?;

    let mut seen = rustc_hash::FxHashSet::default();
    notes.retain(|note| seen.insert(note.clone()));
    let machine = Rc::new(machine);
    Ok(Platform {
        name: description.name.clone().unwrap_or_else(|| context.name.clone()),
        about: description.about.clone(),
        topology: machine.clone(),
        changes: disturbances::changes(&description.events, &machine, &network)?,
        mpi: timing::mpi(description, &machine).under("mpi")?,
        compute: timing::compute(&description.compute),
        first_speed,
        storage: timing::storage(&description.storage),
        noise: disturbances::noise(description, &machine)?,
        traffic: disturbances::traffic(&description.traffic, &machine)?,
        injected: disturbances::in_words(description),
        algorithm_places: Vec::new(),
        network,
        notes,
        machine,
    })
}
