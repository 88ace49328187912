//! Work that no caller asks for: taking over operations that are due, and deleting old payloads.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use quittance_runtime::db::DbError;

use crate::{
    Admission,
    domain::{Event, OperationKey},
    driver::Driver,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Enough to see past operations that are overdue but still being driven here.
const DUE_PER_POLL: i64 = 4096;
/// Recovery goes on at this pace even when new calls leave no room.
const FEWEST_PER_POLL: usize = 32;
const CONCURRENT_READS: usize = 4;
const DAMAGED_BACKOFF: Duration = Duration::from_mins(5);

pub async fn run(admission: Arc<Admission>) {
    tokio::join!(
        reconcile(&admission),
        enforce_retention(&admission),
        admission.watchers.publish(&admission.store),
        crate::revocations::follow(&admission),
        crate::metrics::watch(&admission),
        admission.grants.follow_keys(&admission.peers)
    );
}

async fn reconcile(admission: &Arc<Admission>) {
    loop {
        // The store reports a database that is away. Whatever was due is still due when it is back.
        let due = admission.store.due(DUE_PER_POLL).await.unwrap_or_default();
        let orphans = due.into_iter().filter(|(_, id)| !admission.waiting.is_driven(*id));
        let room = admission.gate.spare().max(FEWEST_PER_POLL);
        let take_over = |key| async move {
            if let Err(error) = take_over(admission, &key).await {
                tracing::debug!(operation = %key.1, %error, "could not take over an operation");
            }
        };
        futures::stream::iter(orphans.take(room).collect::<Vec<_>>())
            .for_each_concurrent(CONCURRENT_READS, take_over)
            .await;
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn take_over(admission: &Arc<Admission>, key: &OperationKey) -> Result<(), DbError> {
    let operation = match admission.store.still_due(key).await {
        Ok(Some(operation)) => operation,
        Err(error @ DbError::Rejected(_)) => {
            tracing::error!(operation = %key.1, %error, "setting aside an operation that cannot be read");
            return admission.store.set_aside(key, DAMAGED_BACKOFF).await;
        }
        other => return other.map(drop),
    };
    let admission = admission.clone();
    admission.drivers.clone().spawn(async move {
        let _driving = admission.waiting.drive(operation.id)?;
        let ticket = match operation.seller_to_call() {
            Some(seller) if operation.is_on_card() => admission.gate.queue_card(seller).await?,
            Some(seller) => admission.gate.queue(seller).await?,
            None if operation.awaits_card => admission.gate.stand_aside(),
            None => admission.gate.reenter(operation.seller()),
        };
        Driver::new(&admission, operation, ticket).run(Event::Resumed).await
    });
    Ok(())
}

async fn enforce_retention(admission: &Admission) {
    let (retention, mut verification_needs_scrub) = (admission.settings.retention, false);
    loop {
        tokio::time::sleep((retention / 4).clamp(Duration::from_millis(250), Duration::from_mins(1))).await;
        match admission.store.delete_expired(retention).await {
            Ok(has_deleted) => verification_needs_scrub |= has_deleted,
            Err(error) => {
                tracing::warn!(%error, "could not delete old arguments and outputs; trying again soon")
            }
        }
        if verification_needs_scrub {
            match admission.peers.verification.scrub().await {
                Ok(()) => verification_needs_scrub = false,
                Err(error) => {
                    tracing::warn!(%error, "could not scrub the copies of old outputs; trying again soon")
                }
            }
        }
        if let Err(error) = admission.store.delete_retired_credentials().await {
            tracing::warn!(%error, "could not delete sellers' old credentials; trying again soon");
        }
    }
}
