//! `spillway check`: finds the lake's files and the pastes' bodies that are missing or damaged, and repairs them.

mod bodies;
pub mod findings;
mod packs;
pub mod repair_table;

use futures::future::LocalBoxFuture;
use spillway_analytics::lake::CheckDepth;
use spillway_analytics::snapshot::{Snapshots, verify_snapshot};
use spillway_analytics::{LakeError, LakeResult, forget};

pub use self::bodies::faults_of_bodies;
use self::findings::{CheckOptions, Finding, Findings};
use self::repair_table::TableRepairer;
use crate::workers::flow::FlowRunner;

const BODIES: &str = "bodies";
const SNAPSHOTS: &str = "snapshots";

/// Checks the tables, the snapshots and the bodies.
pub struct Checker(pub(crate) FlowRunner);

impl Checker {
    /// Safe to run while nodes and workers are running.
    pub fn check<'a>(&'a self, options: &'a CheckOptions) -> LocalBoxFuture<'a, LakeResult<Findings>> {
        Box::pin(async move {
            let mut findings = Findings::default();
            if options.only != [BODIES] {
                match self.check_lake(options, &mut findings).await {
                    Err(LakeError::Damaged(fault)) => findings.add(Finding::left(fault.to_string())),
                    outcome => outcome?,
                }
            }
            if options.wants(BODIES) {
                bodies::check(&self.0.stores, options, &mut findings).await?;
                packs::check(&self.0.stores, options, &mut findings).await?;
            }
            Ok(findings)
        })
    }

    async fn check_lake(&self, options: &CheckOptions, findings: &mut Findings) -> LakeResult<()> {
        let (lake, repairer) = (&self.0.lake, TableRepairer(self.0.clone()));
        let mut tables = lake.table_names().await?;
        let known: Vec<&str> = tables.iter().map(|name| name.as_str()).chain([BODIES, SNAPSHOTS]).collect();
        if let Some(unknown) = options.only.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(LakeError::invalid(format!("nothing is named `{unknown}`; there are {}", known.join(", "))));
        }
        tables.retain(|name| options.wants(name.as_str()));
        // `rejected` goes first, since repairs write to it, and `paste_stats` last, since its repair reads `events`.
        tables.sort_by_key(|name| (name.as_str() != "rejected", name.as_str() == "paste_stats"));
        for name in tables {
            repairer.check_table(&name, options).await?.into_iter().for_each(|finding| findings.add(finding));
            findings.tables += 1;
        }
        match forget::rewrites(lake).await {
            Err(LakeError::Damaged(fault)) => findings.add(Finding::left(fault.to_string())),
            outcome => drop(outcome?),
        }
        if !options.wants(SNAPSHOTS) || options.depth != CheckDepth::Contents {
            return Ok(());
        }
        for name in Snapshots(lake).folders().await? {
            if Snapshots(lake).exists(&name).await? {
                let faults = match verify_snapshot(lake, &name).await {
                    Ok((_, faults)) => faults,
                    Err(outage) if outage.is_outage() => return Err(outage),
                    Err(unreadable) => vec![unreadable.to_string()],
                };
                let note = options.repair.then(|| "restore the snapshot from a backup, or remove it".to_owned());
                for fault in faults {
                    let fault = format!("in the snapshot `{name}`, {fault}");
                    findings.add(Finding { fault, is_repaired: false, note: note.clone() });
                }
                findings.snapshots += 1;
            }
        }
        Ok(())
    }
}
