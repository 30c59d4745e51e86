//! The network between the sites, which `compose/relay.py` carries.

use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Stack;

pub const SITES: [u8; 3] = [1, 2, 3];
/// Where the clients, the balancer and S3 are, with no delay to any site.
pub const HUB: u8 = 100;
pub const ROUND_TRIP: Duration = Duration::from_millis(30);
/// As in `compose/lib/ports.sh`. Spillway's nodes listen below it.
const FIRST_STORE_PORT: u16 = 12_000;

/// What befalls one site. Packets are lost in silence: no connection is closed or refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// Nothing reaches it, and its processes die.
    PowerCut,
    /// It is cut off from the other sites. Clients reach it, and it reaches S3.
    Cut,
    /// It hears the other sites, but they do not hear it.
    CutOutgoing,
    CutIncoming,
    /// It can connect to the other sites, but they cannot connect to it.
    Firewall,
}

pub struct Network {
    relay: PathBuf,
}

impl Network {
    pub fn of(stack: &Stack) -> Self {
        Self { relay: stack.folder().join("relay.sock") }
    }

    /// With nothing cut.
    pub fn delay(&self, round_trip: Duration) {
        self.send(&json!({ "round_trip_ms": round_trip.as_millis() }));
    }

    pub fn heal(&self) {
        self.delay(ROUND_TRIP);
    }

    pub fn deal(&self, site: u8, fault: Fault) {
        let others = SITES.into_iter().filter(|&other| other != site).chain((fault == Fault::PowerCut).then_some(HUB));
        let (outgoing, incoming): (Vec<_>, Vec<_>) = others.map(|other| ([site, other], [other, site])).unzip();
        // The drill's own commands are on the side of the majority, so only clients reach the site from the hub.
        let mut blocked = vec![json!([HUB, site, FIRST_STORE_PORT])];
        let cut = match fault {
            Fault::PowerCut | Fault::Cut => [outgoing, incoming].concat(),
            Fault::CutOutgoing => outgoing,
            Fault::CutIncoming => incoming,
            Fault::Firewall => {
                blocked.extend(incoming.iter().map(|[other, _]| json!([other, site, 0])));
                Vec::new()
            }
        };
        self.send(&json!({ "round_trip_ms": ROUND_TRIP.as_millis(), "cut": cut, "blocked": blocked }));
    }

    fn send(&self, conditions: &Value) {
        let sent = UnixDatagram::unbound().unwrap().send_to(conditions.to_string().as_bytes(), &self.relay);
        sent.expect("the relay, which `compose/stack drill sites` starts");
    }
}

pub fn address(site: u8) -> String {
    format!("192.0.2.{site}")
}
