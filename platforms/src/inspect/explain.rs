//! One message's route, bottleneck and arithmetic.

use maquette_sim_core::{FlowModel, HostId, LinkId, NetworkModel, Span, Topology};
use maquette_text::{Bandwidth, Result, Seconds, counted};

use super::summary::no_route;
use super::{figures, time};
use crate::Platform;
use crate::shape::Part;

/// A part of a message's time: its name, how it is worked out, and its length.
type Term = (&'static str, String, Span);

impl Platform {
    /// How long a blocking send of `bytes` takes to reach a receive that is waiting for it, and why,
    /// when nothing else is under way.
    pub fn explain(&self, from: HostId, to: HostId, bytes: u64) -> Result<String> {
        let [sender, receiver] = [from, to].map(|host| self.topology.host_name(host));
        let mut text =
            format!("{} from {sender} to {receiver}, alone on the network\n", counted(bytes, "byte"));
        let transfer = match &self.network {
            NetworkModel::Flow(model) => self.explain_flow(model, from, to, bytes, &mut text)?,
            NetworkModel::LogGp(model) => {
                let later = bytes.saturating_sub(1);
                let drain = Span::from_secs_f64(later as f64 * model.gap_per_byte);
                let arithmetic = format!("(s - 1) x G = {later} x {}", Seconds(model.gap_per_byte));
                vec![("latency", "L".into(), model.latency), ("transfer", arithmetic, drain)]
            }
            NetworkModel::Ideal => vec![("transfer", "the network is ideal".into(), Span::ZERO)],
        };

        let mpi = &self.mpi;
        let protocol = match bytes {
            _ if bytes < mpi.eager_below => "eager: it leaves at once, and the send returns at once",
            _ if bytes < mpi.detached_below => {
                "detached: it leaves when the receive is posted; the send returns at once"
            }
            _ => "rendezvous: it leaves when the receive is posted; the send returns when it has arrived",
        };
        text += &format!("\nProtocol\n  {protocol}\n\nTime\n");
        let paid =
            |span: &Span| !span.is_zero() && (!mpi.behaviours.free_rendezvous || bytes < mpi.detached_below);
        let send = Some(mpi.send_overhead.at(from, bytes)).filter(paid);
        let receive = Some(mpi.receive_overhead.at(to, bytes)).filter(paid);
        let mut terms = Vec::from_iter(send.map(|span| ("send", "the sender's overhead".into(), span)));
        terms.extend(transfer);
        terms.extend(receive.map(|span| ("receive", "the receiver's overhead".into(), span)));
        terms.push(("total", String::new(), terms.iter().map(|term| term.2).sum()));
        for (name, arithmetic, span) in terms {
            text += format!("  {name:<9}{:>10}   {arithmetic}", time(span)).trim_end();
            text.push('\n');
        }
        Ok(text)
    }

    fn explain_flow(
        &self,
        model: &FlowModel,
        from: HostId,
        to: HostId,
        bytes: u64,
        text: &mut String,
    ) -> Result<Vec<Term>> {
        let machine = &*self.machine;
        let lone =
            model.lone_transfer(machine, from, to, bytes).ok_or_else(|| no_route(machine, from, to))?;
        let rows: Vec<[String; 3]> = (lone.route.iter())
            .map(|&link| [machine.link_name(link), self.ends(link), figures(machine.link(link))])
            .collect();
        let [names, ends] =
            [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        *text += "\nRoute\n";
        text.extend(rows.iter().map(|row| format!("  {:names$}  {:ends$}  {}\n", row[0], row[1], row[2])));

        let rate = format!("{:.6}", Bandwidth(lone.rate));
        let limit = match lone.bottleneck.map(|link| (machine.link_name(link), machine.link(link).bandwidth))
        {
            Some((name, bandwidth)) if bandwidth == lone.rate => format!("{name}, at {rate}"),
            Some((name, bandwidth)) => format!(
                "{name}, at {:.6} / {:.2} = {rate}, counting each crossing and the traffic back",
                Bandwidth(bandwidth),
                bandwidth / lone.rate,
            ),
            None if lone.rate.is_finite() => {
                format!(
                    "the TCP window: {} / (2 x {}) = {rate}",
                    counted(model.tcp_window as u64, "byte"),
                    time(lone.route_latency)
                )
            }
            None => "none: the route is empty".into(),
        };
        *text += &format!("\nBottleneck\n  {limit}\n");

        let scaled =
            |value: String, factor: f64| if factor == 1.0 { value } else { format!("({value} x {factor})") };
        let size = match model.envelope {
            0 => counted(bytes, "byte"),
            envelope => format!("({bytes} + {envelope}) bytes"),
        };
        let latency = match lone.latency_factor {
            1.0 => "the sum of the links' latencies".into(),
            factor => format!(
                "{} x {factor}, the links' latencies and the factor for this size",
                time(lone.route_latency)
            ),
        };
        let drain = format!("{size} / {}", scaled(rate, lone.bandwidth_factor));
        Ok(vec![("latency", latency, lone.latency), ("transfer", drain, lone.drain)])
    }

    /// What a cluster's link joins.
    fn ends(&self, link: LinkId) -> String {
        let Some(cluster) = self.machine.cluster_of_link(link) else { return String::new() };
        match cluster.wiring.part(link) {
            Part::Cable(cable, up) => {
                let [low, high] = cluster.shape.ends(cable).map(|node| cluster.node_name(node));
                match (cluster.wiring.duplex, up) {
                    (false, _) => format!("{low} -- {high}"),
                    (true, true) => format!("{low} -> {high}"),
                    (true, false) => format!("{high} -> {low}"),
                }
            }
            Part::Limiter(node) => format!("in {}", cluster.node_name(node)),
            Part::Backbone => "in the switch".into(),
        }
    }
}
