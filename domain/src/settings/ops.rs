//! What operators watch a process through.

use std::net::SocketAddr;

sections! {
    Ops {
        /// Where to serve Prometheus `/metrics`.
        listen: Option<SocketAddr> = None,
    }
}
