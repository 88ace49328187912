//! `submit`: one answer to a problem.

use anyhow::ensure;
use clap::Args;
use quittance_formats::{AccountId, BountyId, RevisionId, UserId};
use quittance_proto::{payments::v1::GetAccountRequest, verification::v1::SubmitRequest};
use tonic::Code;

use crate::{
    Context,
    input::text_or_empty,
    request::Idempotency,
    run::Wait,
    upload::{self, Work},
};

#[derive(Args)]
pub struct Command {
    /// The problem revision that this answers
    revision: RevisionId,
    #[command(flatten)]
    work: Work,
    /// The user for whom you did the work
    #[arg(long, value_name = "USER")]
    on_behalf_of: Option<UserId>,
    /// Compete for this bounty
    #[arg(long, value_name = "ID", requires = "payee")]
    bounty: Option<BountyId>,
    /// The account that gets the prize if this wins
    #[arg(long, value_name = "ACCOUNT", requires = "bounty")]
    payee: Option<AccountId>,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let client = context.connect()?;
        // An entry whose payee has no account cannot win. Not everyone may look, so only a plain no stops it.
        if let Some(payee) = &self.payee {
            let found = client.payments().get_account(GetAccountRequest { account_id: payee.into() }).await;
            ensure!(
                !found.is_err_and(|status| status.code() == Code::NotFound),
                "there is no account `{payee}` to pay a prize to; open it with `quittance account create`"
            );
        }
        let first = SubmitRequest {
            bounty_id: text_or_empty(&self.bounty),
            payee: text_or_empty(&self.payee),
            request_id: self.idempotency.request_id(),
            problem_revision_id: self.revision.to_string(),
            on_behalf_of: text_or_empty(&self.on_behalf_of),
            wait: self.wait.duration(),
            ..Default::default()
        };
        let messages = upload::submission(first, &self.work.read()?);
        let mut verification = client.verification();
        let submitted = self
            .idempotency
            .send(async || verification.submit(tokio_stream::iter(messages.clone())).await)
            .await?;
        self.wait.show(submitted.run, &mut verification, context.out).await
    }
}
