//! What follows from the nodes' data centres and racks: how many copies to keep, and which nodes are near.
//!
//! A site is a data centre or, where the copies are all in one data centre, a rack.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use scylla::cluster::ClusterState;
use spillway_domain::{StoreError, StoreResult};

use crate::cluster::placement::{CriticalSite, count_by_site};
use crate::cluster::settings::replicas;

/// A keyspace's copies of each row, by data centre.
pub type Replication = BTreeMap<String, usize>;

#[derive(Debug, PartialEq, Eq)]
pub enum Location<'a> {
    DataCentre(&'a str),
    Rack { centre: &'a str, rack: &'a str },
}

/// The rack of each node, by data centre.
pub struct Topology<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Topology<'a> {
    pub fn of(cluster: &'a ClusterState) -> Self {
        let nodes = cluster.get_nodes_info().iter();
        Self::new(nodes.filter_map(|node| Some((node.datacenter.as_deref()?, node.rack.as_deref()?))))
    }

    fn new(nodes: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut centres = BTreeMap::<_, Vec<_>>::new();
        nodes.for_each(|(centre, rack)| centres.entry(centre).or_default().push(rack));
        Self(centres)
    }

    /// A data centre of that name comes before a rack.
    pub fn locate(&self, site: &'a str) -> Option<Location<'a>> {
        if self.0.contains_key(site) {
            return Some(Location::DataCentre(site));
        }
        let (centre, _) = self.0.iter().find(|(_, racks)| racks.contains(&site))?;
        Some(Location::Rack { centre, rack: site })
    }

    /// The copies for each data centre. A quorum also counts those that have no node to be on, so more is refused.
    pub fn replication_factor(&self, setting: Option<NonZeroU32>) -> StoreResult<usize> {
        let smallest = self.0.iter().map(|(centre, racks)| (racks.len(), *centre)).min();
        let (nodes, centre) = smallest.ok_or_else(|| StoreError::refused("no Cassandra node names its data centre"))?;
        let factor = replicas(setting, nodes);
        if factor > nodes {
            return Err(StoreError::refused(format!(
                "`cassandra.replication` is {factor}, but there are only {nodes} nodes in the data centre {centre}, \
                 and it counts for each"
            )));
        }
        Ok(factor)
    }

    pub fn has_several_sites(&self) -> bool {
        self.0.len() > 1 || self.0.values().any(|racks| racks.iter().any(|rack| *rack != racks[0]))
    }

    pub fn critical_site(&self, replication: &'a Replication) -> Option<CriticalSite> {
        let centres: Vec<_> = replication.iter().filter(|(_, copies)| **copies > 0).collect();
        let [(centre, &copies)] = centres[..] else {
            let sites = centres.iter().map(|(centre, copies)| (Some(centre.as_str()), **copies));
            return CriticalSite::among(sites, replication.values().sum());
        };
        // Cassandra gives each rack a copy before it gives any a second. The rest may all fall to one rack.
        let racks = count_by_site(self.0.get(centre.as_str())?.iter().copied().map(Some));
        let most = 1 + copies.saturating_sub(racks.len());
        CriticalSite::among(racks.into_iter().map(|(rack, nodes)| (rack, nodes.min(most))), copies)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One word for each node, as `CENTRE/RACK`.
    fn topology(nodes: &str) -> Topology<'_> {
        Topology::new(nodes.split(' ').map(|node| node.split_once('/').unwrap()))
    }

    fn critical(nodes: &str, replication: &[(&str, usize)]) -> Option<String> {
        let replication = replication.iter().map(|&(centre, copies)| (centre.into(), copies)).collect();
        topology(nodes).critical_site(&replication).map(|site| site.to_string())
    }

    #[test]
    fn by_default_each_data_centre_gets_as_many_copies_as_the_smallest_has_nodes() {
        let factor = |nodes| topology(nodes).replication_factor(None).unwrap();
        assert_eq!(["x/a x/b x/c x/c", "a/r b/r c/r", "a/r a/r b/r b/r b/r"].map(factor), [3, 1, 2]);
    }

    #[test]
    fn more_copies_than_a_data_centre_has_nodes_are_refused_however_many_the_others_have() {
        let refusal = topology("a/r b/r c/r").replication_factor(NonZeroU32::new(3)).unwrap_err().to_string();
        assert!(refusal.contains("only 1 nodes in the data centre a"), "{refusal}");
        assert_eq!(topology("x/a x/b x/c").replication_factor(NonZeroU32::new(3)), Ok(3));
    }

    #[test]
    fn three_data_centres_or_three_racks_survive_the_loss_of_one() {
        assert_eq!(critical("a/r b/r c/r", &[("a", 1), ("b", 1), ("c", 1)]), None);
        assert_eq!(critical("x/a x/a x/a x/b x/c", &[("x", 3)]), None);
        assert_eq!(critical("x/a x/b x/c y/a", &[("x", 3), ("y", 0)]), None);
    }

    #[test]
    fn two_sites_or_a_crowded_one_do_not() {
        assert_eq!(critical("a/r b/r", &[("a", 1), ("b", 1)]).unwrap(), "1 of 2 copies are in `b`");
        assert_eq!(critical("x/a x/a x/b", &[("x", 3)]).unwrap(), "2 of 3 copies are in `a`");
        assert_eq!(critical("x/a x/a x/a x/b x/c", &[("x", 5)]).unwrap(), "3 of 5 copies are in `a`");
        // The keyspace is older than the other data centres.
        assert_eq!(critical("a/r b/r c/r", &[("a", 1)]).unwrap(), "1 of 1 copies are in `r`");
    }

    #[test]
    fn a_site_is_a_data_centre_or_else_a_rack() {
        let nodes = topology("x/a x/y y/b");
        assert_eq!(nodes.locate("y"), Some(Location::DataCentre("y")));
        assert_eq!(nodes.locate("b"), Some(Location::Rack { centre: "y", rack: "b" }));
        assert_eq!(nodes.locate("z"), None);
        assert_eq!(["x/a x/a", "x/a x/b", "x/a y/a"].map(|it| topology(it).has_several_sites()), [false, true, true]);
    }
}
