//! Operations that people start, and events that they cause in one that someone else may be driving.

use std::{sync::Arc, time::Duration};

use quittance_runtime::{batch::Lost, db::DbError};
use tokio::{sync::oneshot, time::Instant};

use super::{Result, error::Error};
use crate::{
    Admission,
    domain::{Answer, Command, Event, Operation},
    driver::Driver,
    store::Stored,
};

/// How long a caller who gave no `wait` is kept waiting. The operation goes on regardless.
const PATIENCE: Duration = Duration::from_secs(15);
const FENCED_DELAY: Duration = Duration::from_millis(20);

/// Admits an operation that calls no seller, or finds it, and returns it as it then stands. If the
/// caller hangs up during the commit, a reconciler finds the operation once its lease is over.
pub async fn start(admission: &Arc<Admission>, admit: Command) -> Result<Stored> {
    let operation = match admission.store.commit(admit).await? {
        Answer::Admitted(operation) => {
            let (shared, driven) = (admission.clone(), operation.clone());
            admission.drivers.spawn(async move {
                let _driving = shared.waiting.drive(driven.id);
                Driver::resume(&shared, *driven).run(Event::Committed).await
            });
            operation
        }
        Answer::Replayed(first) => first,
        Answer::Rejected(rejection) => return Err(rejection.into()),
        _ => return Err(DbError::from(Lost).into()),
    };
    admission.store.operation(&operation.key()).await?.ok_or(Error::OperationNotFound)
}

/// Drives an operation from the event that `choose` picks, if any, and returns it as it then stands.
/// Whatever the deadline, the event is durable by then.
pub async fn steer(
    admission: &Arc<Admission>,
    mut stored: Stored,
    deadline: Option<Instant>,
    choose: impl Fn(&Operation) -> Result<Option<Event>>,
) -> Result<Stored> {
    let (key, deadline) = (stored.operation.key(), deadline.unwrap_or_else(|| Instant::now() + PATIENCE));
    let read = async || admission.store.operation(&key).await?.ok_or(Error::OperationNotFound);
    while let Some(event) = choose(&stored.operation)? {
        let (shared, operation) = (admission.clone(), stored.operation);
        let (tell, acknowledged) = oneshot::channel();
        let driver = admission.drivers.spawn(async move {
            let _driving = shared.waiting.drive(operation.id);
            Driver::resume(&shared, operation).acknowledging(tell).run(event).await
        });
        if acknowledged.await.is_ok() {
            return match tokio::time::timeout_at(deadline, driver).await {
                Ok(Ok(Some(driven))) => Ok(driven.stored),
                _ => read().await,
            };
        }
        // Someone else wrote first.
        tokio::time::sleep(FENCED_DELAY).await;
        stored = read().await?;
    }
    Ok(stored)
}
