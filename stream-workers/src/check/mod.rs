//! `spillway check`: finds the lake's files and the pastes' bodies that are missing or damaged, and repairs them.

mod bodies;
mod tables;

use serde::Serialize;
use spillway_analytics::lake::CheckDepth;
use spillway_analytics::snapshot::{Snapshots, verify_snapshot};
use spillway_analytics::{LakeError, LakeResult, forget};

use crate::Pipeline;

const BODIES: &str = "bodies";
const SNAPSHOTS: &str = "snapshots";
/// Past this, faults are only counted.
const MAX_NAMED: usize = 1000;

pub struct CheckOptions {
    /// Tables, `bodies` and `snapshots`; by default, all of them.
    pub only: Vec<String>,
    /// How closely tables are read. Snapshots are checked only with their contents.
    pub depth: CheckDepth,
    pub repair: bool,
    /// Lets a repair give up what the log no longer holds.
    pub accept_loss: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub tables: usize,
    pub snapshots: usize,
    pub bodies: u64,
    /// How many faults are left, named or not.
    pub unrepaired: usize,
    pub repaired: usize,
    pub faults: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub fault: String,
    pub is_repaired: bool,
    /// What a repair did, or why it could not.
    pub note: Option<String>,
}

impl Finding {
    fn left(fault: String) -> Self {
        Self { fault, is_repaired: false, note: None }
    }

    fn repaired(fault: String) -> Self {
        Self { fault, is_repaired: true, note: None }
    }
}

impl Findings {
    fn add(&mut self, finding: Finding) {
        *if finding.is_repaired { &mut self.repaired } else { &mut self.unrepaired } += 1;
        if self.faults.len() < MAX_NAMED {
            self.faults.push(finding);
        }
    }
}

impl Pipeline {
    /// Safe beside nodes and workers.
    pub async fn check(&self, options: &CheckOptions) -> LakeResult<Findings> {
        let is_wanted = |name: &str| options.only.is_empty() || options.only.iter().any(|wanted| wanted == name);
        let mut findings = Findings::default();
        if options.only != [BODIES] {
            match self.check_lake(options, is_wanted, &mut findings).await {
                Err(LakeError::Damaged(fault)) => findings.add(Finding::left(fault.to_string())),
                outcome => outcome?,
            }
        }
        if is_wanted(BODIES) {
            bodies::check(&self.stores, options, &mut findings).await?;
        }
        Ok(findings)
    }

    async fn check_lake(
        &self,
        options: &CheckOptions,
        is_wanted: impl Fn(&str) -> bool,
        findings: &mut Findings,
    ) -> LakeResult<()> {
        let mut tables = self.lake.table_names().await?;
        let known: Vec<&str> = tables.iter().map(|name| name.as_str()).chain([BODIES, SNAPSHOTS]).collect();
        if let Some(unknown) = options.only.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(LakeError::invalid(format!("nothing is named `{unknown}`; there are {}", known.join(", "))));
        }
        tables.retain(|name| is_wanted(name.as_str()));
        // A repair writes to `rejected`, and that of `paste_stats` reads `events`.
        tables.sort_by_key(|name| (name.as_str() != "rejected", name.as_str() == "paste_stats"));
        for name in tables {
            self.check_table(&name, options).await?.into_iter().for_each(|finding| findings.add(finding));
            findings.tables += 1;
        }
        match forget::rewrites(&self.lake).await {
            Err(LakeError::Damaged(fault)) => findings.add(Finding::left(fault.to_string())),
            outcome => drop(outcome?),
        }
        if !is_wanted(SNAPSHOTS) || options.depth != CheckDepth::Contents {
            return Ok(());
        }
        for name in Snapshots(&self.lake).folders().await? {
            if Snapshots(&self.lake).exists(&name).await? {
                let faults = match verify_snapshot(&self.lake, &name).await {
                    Ok((_, faults)) => faults,
                    Err(outage) if outage.is_outage() => return Err(outage),
                    Err(unreadable) => vec![unreadable.to_string()],
                };
                let note = options.repair.then(|| "restore the snapshot from a backup, or remove it".to_owned());
                for fault in faults {
                    findings.add(Finding {
                        note: note.clone(),
                        ..Finding::left(format!("in the snapshot `{name}`, {fault}"))
                    });
                }
                findings.snapshots += 1;
            }
        }
        Ok(())
    }
}
