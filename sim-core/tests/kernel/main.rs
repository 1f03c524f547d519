//! The kernel against closed forms and naive implementations.

mod failures;
mod flows;
mod hosts;
mod mailboxes;
mod memory;
mod processes;
mod solver;

use std::rc::Rc;

use maquette_sim_core::*;

const HOST: Host = Host { speed: 1e9, cores: 2 };

fn shared(bandwidth: f64, latency_micros: u64) -> Link {
    Link { bandwidth, latency: Span::from_micros(latency_micros), sharing: Sharing::Shared }
}

fn millis(millis: u64) -> Time {
    Time::ZERO + Span::from_millis(millis)
}

/// Hosts of two cores at 1 Gflop/s, 1 ms apart, on cables of 1 MB/s: a kilobyte takes 1 ms.
fn star(hosts: u32) -> Simulation {
    Simulation::new(Rc::new(Star { hosts, host: HOST, link: shared(1e6, 500) }), NetworkModel::default())
}

fn schedule(simulation: &Simulation, at: Time, change: Change) {
    simulation.schedule(ScheduledChange { at, every: None, change });
}

/// Runs transfers given as (start, from, to, bytes), and returns when each ended.
fn transfer_ends(
    simulation: &Simulation,
    transfers: &[(Time, u32, u32, u64)],
) -> Result<Vec<Time>, RunError> {
    let start = |&(start, from, to, bytes): &(Time, u32, u32, u64)| {
        simulation.spawn(HostId(from), move |process| async move {
            process.sleep_until(start).await;
            process.transfer(HostId(to), bytes).await;
            process.now()
        })
    };
    let handles: Vec<_> = transfers.iter().map(start).collect();
    simulation.run()?;
    Ok(handles.iter().map(|handle| handle.take().unwrap()).collect())
}

/// A machine with listed routes.
#[derive(Clone, Default)]
struct Listed {
    links: Vec<Link>,
    routes: Vec<((u32, u32), Vec<u32>)>,
}

impl Topology for Listed {
    fn host_count(&self) -> u32 {
        128
    }
    fn link_count(&self) -> u32 {
        self.links.len() as u32
    }
    fn host(&self, _: HostId) -> Host {
        HOST
    }
    fn link(&self, id: LinkId) -> Link {
        self.links[id.0 as usize]
    }
    fn host_name(&self, id: HostId) -> String {
        format!("host {}", id.0)
    }
    fn link_name(&self, id: LinkId) -> String {
        format!("link {}", id.0)
    }
    fn route(&self, from: HostId, to: HostId, links: &mut Vec<LinkId>) -> bool {
        let route = self.routes.iter().find(|route| route.0 == (from.0, to.0));
        route.map(|route| links.extend(route.1.iter().copied().map(LinkId))).is_some()
    }
}
