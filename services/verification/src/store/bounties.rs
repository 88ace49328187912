//! Bounties and their entries. Entering, leaving and judging all take the bounty's lock.

use std::collections::HashMap;
use std::sync::Arc;

use quittance_formats::{AccountId, BountyId, Tenant, Timestamp};
use quittance_runtime::db::{self, DbError, Table, Transaction};
use quittance_runtime::working_set::Keyed;
use quittance_runtime::writer;

use super::Store;
use super::paid::mark_paid;
use super::rows::{RECORD, RUNS, record};
use crate::domain::bounty::{Bounty, Entry, Standing};
use crate::domain::ids::SubmissionId;
use crate::domain::problem::Revision;

pub(super) const ENTRIES: Table = Table {
    name: "entries",
    key: &["tenant", "bounty_id", "submission_id"],
    fixed: &["payee", "made_at"],
    mutable: &[],
};

/// Spares reading the many entries that were refuted. `OFFSET` makes PostgreSQL probe for each entry, where it
/// might scan the runs.
const CONTENDERS: &str = "(SELECT * FROM entries WHERE EXISTS (
    SELECT 1 FROM runs WHERE runs.tenant = entries.tenant AND runs.submission_id = entries.submission_id
        AND revocation IS NULL AND (status < 2 OR result = 'verified') LIMIT 1 OFFSET 0)) AS contenders";

impl db::Record for Bounty {
    const TABLE: Table = Table { name: "bounties", key: &["tenant", "id"], fixed: &[], mutable: &["body"] };
}

impl Store {
    pub async fn bounty(&self, tenant: &Tenant, id: BountyId) -> Result<Option<Bounty>, DbError> {
        self.database.get((tenant.clone(), id)).await
    }
}

/// What admission asks about a bounty, which is opened as `fresh` if it is new.
pub struct Petition {
    pub fresh: Bounty,
    pub plea: Plea,
}

pub enum Plea {
    Judge {
        revision: Arc<Revision>,
        unpayable: Vec<SubmissionId>,
    },
    /// A bounty that is closed before it was opened stays closed.
    Close {
        paid: Option<SubmissionId>,
    },
}

pub struct Petitions;

impl writer::Store for Petitions {
    type Command = Petition;
    /// How the bounty stands, if it was judged.
    type Outcome = Option<Standing>;

    const NAME: &'static str = "verification.bounties";

    async fn apply(
        &self,
        transaction: &mut Transaction,
        batch: &[Petition],
    ) -> Result<Vec<Self::Outcome>, DbError> {
        let mut stored = transaction.load::<Bounty>(batch.iter().map(|it| it.fresh.key()).collect()).await?;
        let (now, mut standings, mut winners) = (transaction.now(), Vec::new(), Vec::new());
        let ripe = batch.iter().filter_map(|Petition { fresh, plea }| match plea {
            Plea::Judge { revision, .. } => {
                let bounty = stored.get(&fresh.key()).unwrap_or(fresh);
                (!bounty.is_too_early(revision, now)).then(|| bounty.key())
            }
            Plea::Close { .. } => None,
        });
        let ripe = ripe.collect();
        let contenders = contenders(transaction, ripe).await?;
        for Petition { fresh, plea } in batch {
            let mut bounty = stored.get(&fresh.key()).unwrap_or(fresh).clone();
            standings.push(match plea {
                Plea::Judge { revision, unpayable } => {
                    let mut entries = contenders.get(&bounty.key()).cloned().unwrap_or_default();
                    entries.retain(|entry| {
                        !entry.runs.iter().any(|it| unpayable.contains(&it.run.submission_id))
                    });
                    Some(bounty.judge(revision, entries, now))
                }
                Plea::Close { paid } => {
                    winners.extend(paid.map(|paid| (&fresh.tenant, paid)));
                    bounty.close(*paid);
                    None
                }
            });
            if stored.get(&bounty.key()) != Some(&bounty) {
                stored.put(bounty);
            }
        }
        mark_paid(transaction, winners).await?;
        transaction.save(&stored).await.map(|()| standings)
    }
}

/// Takes an entry out of its bounty, and says whether it had been chosen to win.
pub(super) async fn leave(
    transaction: &mut Transaction,
    tenant: &Tenant,
    bounty: BountyId,
    submission: SubmissionId,
) -> Result<bool, DbError> {
    let key = (tenant.clone(), bounty);
    let stored = transaction.load::<Bounty>(vec![key.clone()]).await?;
    transaction.delete(ENTRIES.by_key(), vec![(tenant, bounty, submission)]).await?;
    Ok(stored.get(&key).is_some_and(|bounty| bounty.chosen.contains(&submission)))
}

type BountyKey = (Tenant, BountyId);

async fn contenders(
    transaction: &mut Transaction,
    bounties: Vec<BountyKey>,
) -> Result<HashMap<BountyKey, Vec<Entry>>, DbError> {
    let columns = "tenant, bounty_id, submission_id, payee, made_at";
    let rows: Vec<(Tenant, BountyId, SubmissionId, AccountId, Timestamp)> =
        transaction.look_up((CONTENDERS, &["tenant", "bounty_id"]), columns, bounties).await?;

    let submissions = rows.iter().map(|(tenant, _, submission, ..)| (tenant, *submission)).collect();
    let mut runs = HashMap::<_, Vec<_>>::new();
    for row in transaction.look_up((RUNS.name, &["tenant", "submission_id"]), RECORD, submissions).await? {
        let record = record(row)?;
        runs.entry(record.run.submission_id).or_default().push(record);
    }

    let mut entries = HashMap::<_, Vec<_>>::new();
    for (tenant, bounty, submission, payee, made_at) in rows {
        let mut runs = runs.remove(&submission).unwrap_or_default();
        runs.sort_by_key(|record| record.run.seniority());
        entries.entry((tenant, bounty)).or_default().push(Entry { payee, made_at, runs });
    }
    Ok(entries)
}
