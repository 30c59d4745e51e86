//! What follows from the brokers' racks: which partitions are near, and whether a topic survives the loss of a site.

use super::ffi::Replicas;
use crate::cluster::placement::{CriticalSite, count_by_site};
use spillway_domain::stores::log::Partition;

/// Where a partition's leader is, as seen from this process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leader {
    None,
    /// In another site, or this process names none.
    Far,
    Near,
}

/// The partitions for records that may go to any: those with the nearest leaders. Empty if none has a leader.
pub fn best_partitions(leaders: &[(Partition, Leader)]) -> Vec<Partition> {
    let best = leaders.iter().map(|&(_, leader)| leader).max().filter(|&best| best != Leader::None);
    leaders.iter().filter(|&&(_, leader)| Some(leader) == best).map(|&(partition, _)| partition).collect()
}

/// `None` also where nothing says that there are sites: neither this process nor a second rack.
pub fn critical_site(partitions: &[Replicas], site: Option<&str>) -> Option<CriticalSite> {
    let all_racks = count_by_site(partitions.iter().flatten().map(|broker| broker.rack.as_deref()));
    if site.is_none() && all_racks.len() < 2 {
        return None;
    }
    partitions.iter().find_map(|replicas| {
        CriticalSite::among(count_by_site(replicas.iter().map(|broker| broker.rack.as_deref())), replicas.len())
    })
}

#[cfg(test)]
mod tests {
    use super::super::ffi::Broker;
    use super::*;

    /// One letter for each copy: its rack, or `-` for none.
    fn critical(partitions: &[&str], site: Option<&str>) -> Option<String> {
        let broker = |rack: char| Broker { id: 0, rack: (rack != '-').then(|| rack.into()) };
        let partitions: Vec<Replicas> = partitions.iter().map(|racks| racks.chars().map(broker).collect()).collect();
        critical_site(&partitions, site).map(|site| site.to_string())
    }

    #[test]
    fn records_go_to_near_leaders_or_else_to_any_leader() {
        use Leader::{Far, Near, None};
        assert_eq!(best_partitions(&[(0, Far), (1, Near), (2, None), (3, Near)]), [1, 3]);
        assert_eq!(best_partitions(&[(0, Far), (1, None), (2, Far)]), [0, 2]);
        assert!(best_partitions(&[(0, None)]).is_empty());
    }

    #[test]
    fn one_partition_with_two_copies_in_a_rack_makes_that_rack_critical() {
        assert_eq!(critical(&["abc", "bca"], Some("a")), None);
        assert_eq!(critical(&["abc", "bcb"], None).unwrap(), "2 of 3 copies are in `b`");
    }

    #[test]
    fn brokers_without_racks_matter_only_to_a_process_that_names_a_site() {
        assert_eq!([critical(&["---"], None), critical(&["aaa"], None)], [None, None]);
        assert_eq!(critical(&["---"], Some("a")).unwrap(), "3 of 3 copies are on servers that name no site");
    }
}
