//! Flags the operations whose deciding runs have been revoked. No money moves, and no receipt changes.

use std::time::Duration;

use futures::future::join_all;
use quittance_runtime::{db::DbError, now};

use crate::{
    Admission,
    domain::{Advance, Answer, Command, Effect, Event, step},
    peers::Revoked,
    store::Stored,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// News that a failure makes it miss comes again.
pub async fn follow(admission: &Admission) {
    let mut done = Vec::new();
    loop {
        if done.is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let news = admission.peers.verification.revocations(&done).await.unwrap_or_default();
        let flagged = join_all(news.iter().map(|revoked| flag(admission, revoked))).await;
        done = news
            .into_iter()
            .zip(flagged)
            .filter(|(_, it)| matches!(it, Ok(true)))
            .map(|(it, _)| it)
            .collect();
    }
}

/// Whether the news is dealt with. Until an operation has ended, nobody knows which run decided it.
async fn flag(admission: &Admission, (tenant, id, run): &Revoked) -> Result<bool, DbError> {
    let Some(Stored { mut operation, receipt }) = admission.store.operation(&(tenant.clone(), *id)).await?
    else {
        return Ok(true);
    };
    let Ok(Effect::Commit(write)) =
        step(&mut operation, Event::Revoked(*run), now(), &admission.settings.policy())
    else {
        return Ok(receipt.is_some());
    };
    let answer = admission.store.commit(Command::Advance(Advance { operation, write }.into())).await?;
    Ok(matches!(answer, Answer::Advanced))
}
