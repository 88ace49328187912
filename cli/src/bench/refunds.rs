//! `--refund`: gives back all that the run's calls were charged.

use anyhow::ensure;
use quittance_formats::OperationId;
use quittance_proto::admission::v1::{Operation, OperationState, RefundRequest};

use super::{
    accounts::PRICE,
    job::{self, Job},
};
use crate::client::Client;

pub struct Refunds {
    pub client: Client,
    pub sales: Vec<OperationId>,
}

impl Job for Refunds {
    async fn attempt(&self, number: usize) -> anyhow::Result<Option<Operation>> {
        let sale = self.sales[number];
        let request = RefundRequest {
            request_id: format!("refund-{sale}"),
            operation_id: sale.to_string(),
            ..Default::default()
        };
        let answer = self.client.admission().refund(request).await?.into_inner();
        let Some(refund) = job::if_ended(answer.operation)? else { return Ok(None) };
        let found = (refund.state(), refund.refund.as_ref().map(|details| details.refunded));
        ensure!(
            found == (OperationState::EconomicMutationApplied, Some(PRICE)),
            "the refund of {sale} ended as {found:?}"
        );
        Ok(Some(refund))
    }
}
