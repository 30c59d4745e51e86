//! Whether a store keeps a majority of its copies when any one site is lost.

use std::collections::BTreeMap;
use std::fmt;

/// A site without which too few copies are left for a quorum.
#[derive(Debug, PartialEq, Eq)]
pub struct CriticalSite {
    /// `None` stands for all the servers that name no site, since they may share one.
    pub name: Option<String>,
    pub holds: usize,
    pub of: usize,
}

impl CriticalSite {
    /// `sites` gives the most that each site may hold of the `copies`.
    pub fn among<'a>(sites: impl IntoIterator<Item = (Option<&'a str>, usize)>, copies: usize) -> Option<Self> {
        let (name, holds) = sites.into_iter().max_by_key(|&(_, holds)| holds)?;
        (copies.saturating_sub(holds) <= copies / 2).then(|| Self { name: name.map(Into::into), holds, of: copies })
    }
}

impl fmt::Display for CriticalSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{} of {} copies are in `{name}`", self.holds, self.of),
            None => write!(f, "{} of {} copies are on servers that name no site", self.holds, self.of),
        }
    }
}

/// How often each site is named.
pub fn count_by_site<'a>(sites: impl IntoIterator<Item = Option<&'a str>>) -> BTreeMap<Option<&'a str>, usize> {
    let mut counts = BTreeMap::new();
    for site in sites {
        *counts.entry(site).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One word for each copy: its site, or `-` for none.
    fn critical(copies: &str) -> Option<String> {
        let sites = count_by_site(copies.split(' ').map(|site| (site != "-").then_some(site)));
        CriticalSite::among(sites, copies.split(' ').count()).map(|site| site.to_string())
    }

    #[test]
    fn no_site_is_critical_while_each_holds_under_half() {
        for copies in ["a b c", "a a b b c", "a b c d", "a b -"] {
            assert_eq!(critical(copies), None, "{copies}");
        }
    }

    #[test]
    fn a_site_with_half_of_the_copies_or_more_is_critical() {
        assert_eq!(critical("a a b").unwrap(), "2 of 3 copies are in `a`");
        assert_eq!(critical("a b b c").unwrap(), "2 of 4 copies are in `b`");
        assert_eq!(critical("a").unwrap(), "1 of 1 copies are in `a`");
        assert_eq!(critical("a - -").unwrap(), "2 of 3 copies are on servers that name no site");
    }
}
