//! What a load repeats: a call, a bounty or a refund.

use std::time::Duration;

use anyhow::{Context, ensure};
use quittance_formats::{Digest, receipt::Receipt};
use quittance_proto::admission::v1::Operation;

use super::refusal;
use crate::client::Client;

pub trait Job: Send + Sync + 'static {
    /// Asks for the operation that has this number, with the same requests every time. Gives it once it has
    /// ended, and fails if it ended wrongly.
    fn attempt(&self, number: usize) -> impl Future<Output = anyhow::Result<Option<Operation>>> + Send;

    /// How long the seller takes over each operation.
    fn seller_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// The digest of the output that the operation's receipt must name, if a seller delivers one.
    fn content_hash(&self, _number: usize) -> Option<Digest> {
        None
    }
}

pub fn if_ended(operation: Option<Operation>) -> anyhow::Result<Option<Operation>> {
    Ok(Some(operation.context("an answer has no operation")?).filter(|operation| operation.ending.is_some()))
}

/// Each receipt must verify, and each request must get the same answer again.
pub async fn replay(job: &impl Job, client: &Client, samples: &[(usize, String)]) -> anyhow::Result<()> {
    let keys = client.keys().await?;
    for (number, receipt) in samples {
        let (_, verified) = Receipt::verify(receipt, &keys).context("a receipt does not verify")?;
        let id = verified.metadata.quittance.operation_id;
        ensure!(
            job.content_hash(*number).is_none_or(|digest| digest == verified.content_hash),
            "the receipt of {id} is for another output"
        );
        let again = refusal::outlast(async || job.attempt(*number).await).await?;
        let replayed = again.and_then(|operation| operation.ending).map(|ending| ending.receipt);
        ensure!(replayed.as_ref() == Some(receipt), "the replay of {id} has another receipt");
    }
    Ok(())
}
