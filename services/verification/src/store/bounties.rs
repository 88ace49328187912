//! Bounties and their entries. Entering, leaving and judging all take the bounty's lock.

use std::collections::HashMap;
use std::sync::Arc;

use quittance_formats::{AccountId, BountyId, Tenant, Timestamp};
use quittance_runtime::db::{self, DbError, Query, Table, Transaction};
use quittance_runtime::working_set::Keyed;
use quittance_runtime::writer;

use super::Store;
use super::rows::{RECORD, record};
use super::sales::mark_paid;
use crate::domain::bounty::{Bounty, Entry, Standing};
use crate::domain::ids::SubmissionId;
use crate::domain::problem::Revision;

pub(super) const ENTRIES: Table = Table {
    name: "entries",
    key: &["tenant", "bounty_id", "submission_id"],
    fixed: &["payee", "made_at"],
    mutable: &[],
};

/// Spares reading the many entries that were refuted.
const IS_CONTENDER: &str = "AND EXISTS (SELECT 1 FROM runs AS own WHERE own.tenant = entries.tenant \
    AND own.submission_id = entries.submission_id AND own.revocation IS NULL AND (own.status < 2 OR own.result = 'verified'))";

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
        for Petition { fresh, plea } in batch {
            let mut bounty = stored.get(&fresh.key()).unwrap_or(fresh).clone();
            standings.push(match plea {
                Plea::Judge { revision, unpayable } => {
                    let mut entries = match bounty.is_too_early(revision, now) {
                        true => Vec::new(),
                        false => contenders(transaction, &bounty).await?,
                    };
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

async fn contenders(transaction: &mut Transaction, bounty: &Bounty) -> Result<Vec<Entry>, DbError> {
    let of_bounty = |query: Query| {
        query.then("FROM entries WHERE tenant = ? AND bounty_id = ?").bind(&bounty.tenant).bind(bounty.id)
    };
    let rows: Vec<(SubmissionId, AccountId, Timestamp)> = transaction
        .fetch(of_bounty("SELECT submission_id, payee, made_at".into()).then(IS_CONTENDER))
        .await?;
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let entry = |(id, payee, made_at)| (id, Entry { payee, made_at, runs: Vec::new() });
    let mut entries: HashMap<_, _> = rows.into_iter().map(entry).collect();

    let runs = Query::new(RECORD).then("WHERE tenant = ? AND submission_id IN (SELECT submission_id");
    for row in transaction.fetch(of_bounty(runs.bind(&bounty.tenant)).then(IS_CONTENDER).then(")")).await? {
        let record = record(row)?;
        if let Some(entry) = entries.get_mut(&record.run.submission_id) {
            entry.runs.push(record);
        }
    }
    entries.values_mut().for_each(|entry| entry.runs.sort_by_key(|record| record.run.seniority()));
    Ok(entries.into_values().collect())
}
