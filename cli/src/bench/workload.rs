//! The benchmark's marketplace, the calls that it makes, and the answers that they must get.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use quittance_formats::{Digest, Hex, constraint::Constraint};
use quittance_proto::{
    admission::v1::{self as api, Decision, InvokeRequest, Operation, OperationState, Seller, Terms},
    convert,
};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::{
    accounts::{Accounts, PRICE, for_each},
    goods::{self, Catalogue},
    grants::{Delegation, Token},
    job::{self, Job},
    seller::{Shop, TOOL},
    shape::{Check, Shape},
};
use crate::{client::Client, demo::sat, market, terms};

const MISMATCH_RATE: f64 = 0.1;

pub struct Workload {
    pub client: Client,
    pub accounts: Accounts,
    shop: Arc<Shop>,
    sellers: Vec<String>,
    /// Keeps this run's request ids apart from those of earlier runs on the same store.
    pub run: String,
    /// The problem that outputs answer, if they are checked in the sandbox.
    pub sandbox: Option<sat::Published>,
    /// The condition of payment for each item.
    constraints: Vec<api::Constraint>,
    /// The guard that denies a faulty output.
    guard: &'static str,
    /// One for each payer, or none.
    tokens: Vec<Token>,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub payer: usize,
    pub seller: usize,
    /// The item that the terms describe.
    pub item: usize,
    /// Whether the seller is asked for that item, or for the faulty one.
    pub matches: bool,
}

impl Workload {
    pub async fn set_up(client: Client, shape: &Shape) -> anyhow::Result<Self> {
        let accounts = Accounts::open(&client, shape.payers, shape.payees).await?;
        let write = if shape.check == Check::Sandbox { goods::assignment } else { goods::report };
        let shop = Shop::new(Catalogue::new(shape.output_bytes as usize, write)?, shape.seller_delay);
        let url = shop.clone().open(shape.protocol)?;
        let timeout = Some(convert::duration(shape.seller_delay.saturating_add(Duration::from_secs(30))));
        let sellers = for_each(accounts.payees.len(), async |n| {
            let seller_id = format!("bench-seller-{n}");
            let seller = Seller {
                seller_id: seller_id.clone(),
                payee: accounts.payees[n].clone(),
                url: url.clone(),
                protocol: shape.protocol.into(),
                timeout,
                ..Seller::default()
            };
            market::register(&client, seller).await.map(|()| seller_id)
        })
        .await?;

        let run = format!("bench-{}", Hex::<4>(rand::random()));
        let (revision, sandbox) = match shape.check {
            Check::Digest => (None, None),
            Check::Schema => (Some(terms::publish_schema(&client, &goods::report_schema()).await?), None),
            Check::Sandbox => {
                let published = sat::publish(&client, Some(&run)).await?;
                (Some(published.revision), Some(published))
            }
        };
        let constraints = shop.catalogue.goods().iter().map(|good| match revision {
            Some(revision) => terms::verified_by(revision, None),
            None => Constraint::OutputDigestSha256(good.digest),
        });
        let mut workload = Self {
            constraints: constraints.map(|constraint| (&constraint).into()).collect(),
            guard: if revision.is_some() { "verification" } else { "delivery_contract" },
            run,
            sandbox,
            tokens: Vec::new(),
            client,
            accounts,
            shop,
            sellers,
        };
        if shape.grants || shape.delegations.is_some() {
            let delegation = shape.delegations.map(Delegation::new).transpose()?;
            let issue = async |payer| {
                let call = workload.granted_call(payer);
                let seller = workload.sellers[call.seller].clone();
                Token::issue(&workload.client, seller, workload.terms(call), delegation.clone()).await
            };
            workload.tokens = for_each(workload.accounts.payers.len(), issue).await?;
        }
        Ok(workload)
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.shop.catalogue
    }

    pub fn request_id(&self, number: usize) -> String {
        format!("{}-{number}", self.run)
    }

    /// The same for the same number.
    pub fn call(&self, number: usize) -> Call {
        let mut dice = SmallRng::seed_from_u64(number as u64);
        let (payer, matches) = (number % self.accounts.payers.len(), !dice.random_bool(MISMATCH_RATE));
        if self.tokens.is_empty() {
            let (seller, item) =
                (dice.random_range(..self.sellers.len()), self.catalogue().sound_item(number));
            Call { payer, seller, item, matches }
        } else {
            Call { matches, ..self.granted_call(payer) }
        }
    }

    /// A grant fixes its seller and its digest, so under grants each payer always buys the same thing.
    fn granted_call(&self, payer: usize) -> Call {
        let (seller, item) = (payer % self.sellers.len(), self.catalogue().sound_item(payer));
        Call { payer, seller, item, matches: true }
    }

    fn terms(&self, call: Call) -> Terms {
        Terms {
            constraints: vec![self.constraints[call.item].clone()],
            ..terms::inline(self.accounts.payers[call.payer].clone(), PRICE, [])
        }
    }

    fn ordered_item(&self, call: Call) -> usize {
        if call.matches { call.item } else { self.catalogue().faulty_item() }
    }

    fn request(&self, number: usize, call: Call) -> InvokeRequest {
        let mut request = InvokeRequest {
            request_id: self.request_id(number),
            seller: self.sellers[call.seller].clone(),
            tool: TOOL.into(),
            arguments: format!(r#"{{"item":{}}}"#, self.ordered_item(call)),
            ..InvokeRequest::default()
        };
        match self.tokens.get(call.payer) {
            Some(token) => token.present(&mut request),
            None => request.terms = Some(self.terms(call)),
        }
        request
    }

    /// Checks the decision, the charge and the output of one ended call.
    fn check(&self, call: Call, operation: &Operation, output: Option<&str>) -> anyhow::Result<()> {
        let ending = operation.ending.as_ref().context("a call did not end")?;
        let expected = if call.matches {
            (OperationState::Completed, Decision::Allow, "", PRICE)
        } else {
            (OperationState::DeniedAfterDelivery, Decision::Deny, self.guard, 0)
        };
        let (id, found) = (
            &operation.operation_id,
            (operation.state(), ending.decision(), ending.guard.as_str(), ending.charged),
        );
        ensure!(found == expected, "{id} ended as {found:?}, not as {expected:?}: {}", ending.reason);
        let due = call.matches.then(|| self.catalogue().goods()[call.item].canonical.as_bytes());
        ensure!(output.map(str::as_bytes) == due, "{id} came with the wrong output");
        Ok(())
    }

    /// The seller and the ledger must agree with what the buyers saw.
    pub async fn reconcile(&self, calls: u64, sales: usize) -> anyhow::Result<()> {
        let dispatched = self.shop.calls();
        ensure!(dispatched == calls, "the seller was called {dispatched} times for {calls} calls");
        self.accounts.reconcile(&self.client, sales).await
    }
}

impl Job for Workload {
    async fn attempt(&self, number: usize) -> anyhow::Result<Option<Operation>> {
        let call = self.call(number);
        let answer = self.client.admission().invoke(self.request(number, call)).await?.into_inner();
        let Some(operation) = job::if_ended(answer.operation)? else { return Ok(None) };
        self.check(call, &operation, answer.output.as_deref())?;
        Ok(Some(operation))
    }

    fn seller_delay(&self) -> Duration {
        self.shop.delay
    }

    fn content_hash(&self, number: usize) -> Option<Digest> {
        Some(self.catalogue().goods()[self.ordered_item(self.call(number))].digest)
    }
}
