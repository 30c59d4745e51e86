//! The settings that decide what is deleted, and how two sets of them combine.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use spillway_domain::settings::Settings;
use spillway_domain::time::{Lifetime, Period};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    log_retention: Period,
    max_unread_bytes: u64,
    history: Period,
    /// A table that is not named keeps its days for ever.
    tables: BTreeMap<String, Period>,
    daily_snapshots: bool,
    keep_daily_snapshots: Lifetime,
    erase_within: Period,
}

impl Policy {
    pub fn of(Settings { log, lake, pastes, .. }: &Settings) -> Self {
        Self {
            log_retention: log.retention,
            max_unread_bytes: log.max_unread.as_u64(),
            history: lake.history,
            tables: lake.retention.iter().filter_map(|(table, kept)| Some((table.clone(), kept.0?))).collect(),
            daily_snapshots: lake.daily_snapshots,
            keep_daily_snapshots: lake.keep_daily_snapshots,
            erase_within: pastes.erase_within,
        }
    }

    pub fn by_default() -> Self {
        Self::of(&Settings::default())
    }

    /// Nothing is deleted for its age. Gone pastes are still erased.
    pub fn keeping_all() -> Self {
        let (log_retention, history) = (Period::FOREVER, Period::FOREVER);
        Self { log_retention, history, keep_daily_snapshots: Lifetime(None), ..Self::by_default() }
    }

    pub fn applied_to(self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        let Settings { log, lake, pastes, .. } = &mut settings;
        (log.retention, log.max_unread) = (self.log_retention, ByteSize(self.max_unread_bytes));
        lake.history = self.history;
        lake.retention = self.tables.into_iter().map(|(table, kept)| (table, Lifetime(Some(kept)))).collect();
        (lake.daily_snapshots, lake.keep_daily_snapshots) = (self.daily_snapshots, self.keep_daily_snapshots);
        pastes.erase_within = self.erase_within;
        settings
    }

    /// Keeps whatever either policy would keep, and erases as soon as either policy would.
    pub fn cautious(self, other: Self) -> Self {
        let longer = |(table, kept): (String, Period)| other.tables.get(&table).map(|&it| (table, kept.max(it)));
        let snapshots = self.keep_daily_snapshots.0.zip(other.keep_daily_snapshots.0);
        Self {
            log_retention: self.log_retention.max(other.log_retention),
            max_unread_bytes: self.max_unread_bytes.max(other.max_unread_bytes),
            history: self.history.max(other.history),
            tables: self.tables.into_iter().filter_map(longer).collect(),
            daily_snapshots: self.daily_snapshots || other.daily_snapshots,
            keep_daily_snapshots: Lifetime(snapshots.map(|(one, other)| one.max(other))),
            erase_within: self.erase_within.min(other.erase_within),
        }
    }

    /// Takes from `told` each setting that is left at its default here.
    pub fn or(self, told: &Self) -> Self {
        fn pick<T: PartialEq + Clone>(own: T, default: T, told: &T) -> T {
            if own == default { told.clone() } else { own }
        }
        let default = Self::by_default();
        let keep = pick(self.keep_daily_snapshots, default.keep_daily_snapshots, &told.keep_daily_snapshots);
        Self {
            log_retention: pick(self.log_retention, default.log_retention, &told.log_retention),
            max_unread_bytes: pick(self.max_unread_bytes, default.max_unread_bytes, &told.max_unread_bytes),
            history: pick(self.history, default.history, &told.history),
            tables: told.tables.clone().into_iter().chain(self.tables).collect(),
            daily_snapshots: pick(self.daily_snapshots, default.daily_snapshots, &told.daily_snapshots),
            keep_daily_snapshots: keep,
            erase_within: pick(self.erase_within, default.erase_within, &told.erase_within),
        }
    }

    /// Each setting's name and value. An absent setting means `never`.
    pub fn spell_out(&self) -> BTreeMap<String, String> {
        let plain = [
            ("log.retention", self.log_retention.to_string()),
            ("log.max_unread", ByteSize(self.max_unread_bytes).to_string()),
            ("lake.history", self.history.to_string()),
            ("lake.daily_snapshots", self.daily_snapshots.to_string()),
            ("lake.keep_daily_snapshots", self.keep_daily_snapshots.to_string()),
            ("pastes.erase_within", self.erase_within.to_string()),
        ];
        let tables = self.tables.iter().map(|(table, kept)| (format!("lake.retention.{table}"), kept.to_string()));
        plain.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(tables).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn policies() -> impl Strategy<Value = Policy> {
        let period = || (1..50_u64).prop_map(Period::seconds);
        let tables = prop::collection::btree_map("[ab]", period(), 0..3);
        (period(), period(), tables, prop::option::of(period())).prop_map(
            |(log_retention, erase_within, tables, kept)| Policy {
                log_retention,
                erase_within,
                tables,
                keep_daily_snapshots: Lifetime(kept),
                ..Policy::by_default()
            },
        )
    }

    #[test]
    fn a_command_takes_from_the_workers_only_what_it_leaves_at_the_default() {
        let (own, told) = (Period::seconds(1), Period::seconds(2));
        let workers = Policy { history: told, log_retention: told, ..Policy::by_default() };
        let followed = Policy { history: own, ..Policy::by_default() }.or(&workers);
        assert_eq!((followed.history, followed.log_retention), (own, told));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn two_policies_keep_what_either_keeps_and_erase_as_soon_as_either(one in policies(), other in policies()) {
            let both = one.clone().cautious(other.clone());
            prop_assert_eq!(&both, &other.clone().cautious(one.clone()));
            for each in [one, other] {
                prop_assert!(both.log_retention >= each.log_retention && both.erase_within <= each.erase_within);
                prop_assert!(both.tables.iter().all(|(table, kept)| each.tables.get(table).is_some_and(|it| kept >= it)));
                prop_assert!(each.keep_daily_snapshots.0.is_some() || both.keep_daily_snapshots.0.is_none());
            }
        }

        #[test]
        fn a_policy_is_read_back_from_the_settings_that_it_is_applied_to(policy in policies()) {
            prop_assert_eq!(Policy::of(&policy.clone().applied_to(&Settings::default())), policy);
        }
    }
}
