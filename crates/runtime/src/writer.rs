//! Group commit: many commands, one transaction, one sync.

use std::{ops::Range, sync::Arc, time::Duration};

use crate::{
    batch::{Batcher, Work},
    db::{Database, DbError, Transaction},
};

/// Another replica's conflicting insert and a connection that died while idle both clear at once.
const ATTEMPTS: usize = 4;
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(20);

/// The write side of a service's database.
pub trait Store: Send + Sync + 'static {
    /// Commands must be safe to repeat: a batch whose commit went unanswered is applied again.
    type Command: Send + Sync + 'static;
    /// Refusals are outcomes too. An error is the database's.
    type Outcome: Send + 'static;

    /// The queue's label in metrics.
    const NAME: &'static str = crate::batch::UNNAMED;

    /// The size of the command's payload. A large command may be overtaken by small ones.
    fn bytes(_command: &Self::Command) -> usize {
        0
    }

    /// Locks and loads the rows that `commands` need, applies each command in order, and writes what
    /// changed. It returns one outcome for each command.
    fn apply(
        &self,
        transaction: &mut Transaction,
        commands: &[Self::Command],
    ) -> impl Future<Output = Result<Vec<Self::Outcome>, DbError>> + Send;
}

/// Answers a command only once it is durable.
pub type Writer<S> = Batcher<GroupCommit<S>>;

pub fn spawn<S: Store>(database: Database, store: S) -> Writer<S> {
    Batcher::spawn(GroupCommit { database, store: Arc::new(store) })
}

pub struct GroupCommit<S> {
    database: Database,
    store: Arc<S>,
}

impl<S: Store> GroupCommit<S> {
    /// Commits the `part` of `commands`.
    async fn commit(
        &self,
        commands: &Arc<Vec<S::Command>>,
        part: Range<usize>,
    ) -> Result<Vec<S::Outcome>, DbError> {
        let mut attempts = 1;
        loop {
            let (store, commands, part) = (self.store.clone(), commands.clone(), part.clone());
            let attempt = self.database.transact(|mut transaction| async move {
                match store.apply(&mut transaction, &commands[part]).await {
                    Ok(outcomes) => transaction.commit().await.map(|()| outcomes),
                    // The connection is sound, and a new one would have to prepare every statement again.
                    Err(error @ (DbError::Conflict(_) | DbError::Rejected(_))) => {
                        let _ = transaction.roll_back().await;
                        Err(error)
                    }
                    Err(error) => Err(error),
                }
            });
            let Ok(result) = tokio::time::timeout(TRANSACTION_TIMEOUT, attempt).await else {
                return Err(DbError::Unavailable("a transaction timed out".into()));
            };
            match result {
                Err(DbError::Conflict(_) | DbError::Unavailable(_)) if attempts < ATTEMPTS => attempts += 1,
                result => return result,
            }
        }
    }
}

impl<S: Store> Work for GroupCommit<S> {
    type Item = S::Command;
    type Answer = S::Outcome;
    type Error = DbError;

    const NAME: &'static str = S::NAME;
    const IN_FLIGHT: usize = 1;

    fn bytes(command: &S::Command) -> usize {
        S::bytes(command)
    }

    async fn run(&self, commands: Vec<S::Command>) -> Vec<Result<S::Outcome, DbError>> {
        let commands = Arc::new(commands);
        match self.commit(&commands, 0..commands.len()).await {
            Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
            // One command may be to blame, so each gets its own chance.
            Err(DbError::Conflict(_) | DbError::Rejected(_)) if commands.len() > 1 => {
                let mut answers = Vec::with_capacity(commands.len());
                for index in 0..commands.len() {
                    let outcomes = self.commit(&commands, index..index + 1).await;
                    answers.push(
                        outcomes.and_then(|mut outcomes| outcomes.pop().ok_or(crate::batch::Lost.into())),
                    );
                }
                answers
            }
            Err(error) => {
                self.database.note_failure(&error);
                commands.iter().map(|_| Err(error.clone())).collect()
            }
        }
    }
}
