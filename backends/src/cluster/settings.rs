//! The rules for settings that several of the cluster's stores have: addresses and replication.

use std::num::NonZeroU32;

use spillway_domain::{StoreError, StoreResult};

/// How many copies `init` makes by default, where there are that many servers.
const DEFAULT_REPLICAS: usize = 3;

pub fn replicas(setting: Option<NonZeroU32>, servers: usize) -> usize {
    setting.map_or(servers.clamp(1, DEFAULT_REPLICAS), |replicas| replicas.get() as usize)
}

/// The error quotes no address, since a mistaken one may be a URL with a password.
pub fn check_addresses(setting: &str, addresses: &[String]) -> StoreResult<()> {
    let fits = |address: &String| match address.rsplit_once(':') {
        Some((host, port)) => !host.is_empty() && !host.contains(['/', '@', ',', ' ']) && port.parse::<u16>().is_ok(),
        None => false,
    };
    if addresses.is_empty() || !addresses.iter().all(fits) {
        return Err(StoreError::refused(format!("`{setting}` lists one or more addresses, each as HOST:PORT")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_each_server_has_a_replica_up_to_three() {
        assert_eq!([1, 2, 3, 9].map(|servers| replicas(None, servers)), [1, 2, 3, 3]);
        assert_eq!(replicas(NonZeroU32::new(5), 9), 5);
    }

    #[test]
    fn an_address_is_a_host_and_a_port() {
        let check =
            |addresses: &[&str]| check_addresses("nodes", &Vec::from_iter(addresses.iter().map(ToString::to_string)));
        assert_eq!(check(&["db.example:9042", "127.0.0.1:65535", "[::1]:9092"]), Ok(()));
        let refusal = Err(StoreError::refused("`nodes` lists one or more addresses, each as HOST:PORT"));
        assert_eq!(check(&[]), refusal);
        for mistaken in ["db", ":9042", "db:", "db:65536", "tcp://db:9042", "me:secret@db:9042", "a:1,b:2", "a b:1"] {
            assert_eq!(check(&["db:9042", mistaken]), refusal, "{mistaken}");
        }
    }
}
