//! Typed clients of the four services, and the calls that most tests make.

use std::{collections::HashMap, fmt::Debug, net::SocketAddr, time::Duration};

use quittance_formats::keys::KeySet;
use quittance_proto::{
    admission::v1::{self as admission, Operation, admission_service_client::AdmissionServiceClient},
    payments::v1::{self as payments, payments_service_client::PaymentsServiceClient},
    signer::v1::{GetKeysRequest, signer_service_client::SignerServiceClient},
    verification::v1::{GetRunRequest, verification_service_client::VerificationServiceClient},
};
use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tonic_types::StatusExt;

use super::{Order, PATIENCE, Purchase, Service, eventually, until};

pub type Transport = InterceptedService<Channel, Headers>;

#[derive(Clone, Default)]
pub struct Headers(Vec<(&'static str, AsciiMetadataValue)>);

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in &self.0 {
            request.metadata_mut().insert(*name, value.clone());
        }
        Ok(request)
    }
}

/// One principal's view of a deployment. It never resends a request by itself.
#[derive(Clone)]
pub struct Client {
    channels: [Channel; 4],
    headers: Headers,
}

impl Client {
    pub fn new(addresses: [SocketAddr; 4], token: &str) -> Self {
        Self { channels: addresses.map(channel), headers: Headers::default() }.with_token(token)
    }

    pub fn at(&self, addresses: [SocketAddr; 4]) -> Self {
        Self { channels: addresses.map(channel), headers: self.headers.clone() }
    }

    pub fn anonymous(&self) -> Self {
        Self { channels: self.channels.clone(), headers: Headers::default() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.anonymous().with_header("authorization", &format!("Bearer {token}"))
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.0.push((name, value.parse().unwrap()));
        client
    }

    pub fn acting_for(&self, user: &str) -> Self {
        self.with_header("quittance-user", user)
    }

    /// The transport to `service`, for any generated client.
    pub fn transport(&self, service: Service) -> Transport {
        InterceptedService::new(self.channels[service as usize].clone(), self.headers.clone())
    }

    pub fn admission(&self) -> AdmissionServiceClient<Transport> {
        AdmissionServiceClient::new(self.transport(Service::Admission)).max_decoding_message_size(usize::MAX)
    }

    pub fn payments(&self) -> PaymentsServiceClient<Transport> {
        PaymentsServiceClient::new(self.transport(Service::Payments))
    }

    pub fn verification(&self) -> VerificationServiceClient<Transport> {
        VerificationServiceClient::new(self.transport(Service::Verification))
    }

    pub fn signer(&self) -> SignerServiceClient<Transport> {
        SignerServiceClient::new(self.transport(Service::Signer))
    }

    /// Opens an account in USD, and deposits `funds`.
    pub async fn open_account(&self, name: &str, funds: i64) {
        let account = payments::CreateAccountRequest { account_id: name.into(), currency: "USD".into() };
        self.payments().create_account(account).await.unwrap();
        if funds > 0 {
            let deposit = payments::DepositRequest {
                request_id: "opening".into(),
                account_id: name.into(),
                amount: funds,
                ..Default::default()
            };
            self.payments().deposit(deposit).await.unwrap();
        }
    }

    /// What the account has available, and what it has held.
    pub async fn balance(&self, name: &str) -> (i64, i64) {
        let answer =
            self.payments().get_account(payments::GetAccountRequest { account_id: name.into() }).await;
        let account = answer.unwrap().into_inner().account.unwrap();
        (account.available, account.held)
    }

    /// The account's whole statement, oldest first.
    pub async fn statement(&self, name: &str) -> Vec<payments::Entry> {
        let mut request =
            payments::ListEntriesRequest { account_id: name.into(), page_size: 1000, ..Default::default() };
        let mut entries = Vec::new();
        loop {
            let page = self.payments().list_entries(request.clone()).await.unwrap().into_inner();
            entries.extend(page.entries);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                entries.reverse();
                return entries;
            }
        }
    }

    /// Where an operation's hold stands, if payments has heard of it.
    pub async fn hold(&self, operation_id: &str) -> Option<payments::Standing> {
        match self.payments().get_hold(payments::GetHoldRequest { hold_id: operation_id.into() }).await {
            Err(status) if status.code() == Code::NotFound => None,
            answer => answer.unwrap().into_inner().hold.unwrap().standing,
        }
    }

    /// Registers `seller`, in place of any of that name.
    pub async fn register(&self, seller: admission::Seller) {
        let request = admission::RegisterSellerRequest { seller: Some(seller), replace: true };
        self.admission().register_seller(request).await.unwrap();
    }

    /// The token of a new grant.
    pub async fn issue(&self, grant: admission::IssueGrantRequest) -> String {
        self.admission().issue_grant(grant).await.unwrap().into_inner().token
    }

    pub async fn invoke(&self, order: Order) -> Result<Purchase, Status> {
        Ok(self.admission().invoke(order.0).await?.into_inner().into())
    }

    /// Invokes, and expects no gRPC error.
    pub async fn buy(&self, order: Order) -> Purchase {
        self.invoke(order).await.unwrap()
    }

    /// Starts a call without waiting for its ending, and returns its operation's id.
    pub async fn begin(&self, order: Order) -> String {
        self.buy(order.wait(Duration::ZERO)).await.operation.operation_id
    }

    pub async fn operation(&self, id: &str) -> Operation {
        let request = admission::GetOperationRequest { operation_id: id.into() };
        self.admission().get_operation(request).await.unwrap().into_inner().operation.unwrap()
    }

    /// The operation, once `condition` holds for it.
    pub async fn operation_when(&self, id: &str, condition: impl Fn(&Operation) -> bool) -> Operation {
        eventually("the operation moves on", async || Some(self.operation(id).await).filter(&condition)).await
    }

    /// The operation once it has ended, with its output if that can be fetched.
    pub async fn ended(&self, id: &str) -> Purchase {
        let wait = Some(quittance_proto::convert::duration(PATIENCE));
        let request = admission::WaitOperationRequest { operation_id: id.into(), wait };
        let operation =
            self.admission().wait_operation(request).await.unwrap().into_inner().operation.unwrap();
        assert!(operation.ending.is_some(), "the operation has not ended: {operation:#?}");
        Purchase { operation, output: self.output(id).await.ok(), output_deleted: false }
    }

    pub async fn output(&self, id: &str) -> Result<String, Status> {
        let request = admission::GetOutputRequest { operation_id: id.into() };
        Ok(self.admission().get_output(request).await?.into_inner().output)
    }

    /// The request ids on one page of operations.
    pub async fn listed(&self, request: admission::ListOperationsRequest) -> Vec<String> {
        let page = self.admission().list_operations(request).await.unwrap().into_inner();
        page.operations.into_iter().map(|operation| operation.request_id).collect()
    }

    pub async fn status(&self) -> admission::GetStatusResponse {
        self.admission().get_status(admission::GetStatusRequest {}).await.unwrap().into_inner()
    }

    /// Waits until every operation has ended.
    pub async fn idle(&self) {
        until("every operation has ended", async || self.status().await.open_operations == 0).await;
    }

    /// A VerificationRun.
    pub async fn run(&self, id: &str) -> Result<serde_json::Value, Status> {
        let answer = self.verification().get_run(GetRunRequest { run_id: id.into(), wait: None }).await?;
        Ok(serde_json::from_str(&answer.get_ref().run).unwrap())
    }

    pub async fn keys(&self) -> KeySet {
        self.signer().get_keys(GetKeysRequest {}).await.unwrap().into_inner().try_into().unwrap()
    }
}

fn channel(address: SocketAddr) -> Channel {
    Endpoint::from_shared(format!("http://{address}")).unwrap().timeout(2 * PATIENCE).connect_lazy()
}

/// A gRPC error, with its details.
#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    pub reason: String,
    pub message: String,
    pub metadata: HashMap<String, String>,
    pub retry_after: Option<Duration>,
}

/// Expects an error with `code`. Like every error, it must carry an `ErrorInfo` with a stable reason.
#[track_caller]
pub fn refusal(answer: Result<impl Debug, Status>, code: Code) -> Refusal {
    let status = answer.expect_err("the request is refused");
    assert_eq!(status.code(), code, "{status}");
    let Some(info) = status.get_details_error_info() else { panic!("no ErrorInfo in {status}") };
    assert_eq!(info.domain, "quittance");
    let is_upper_snake = info.reason.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    assert!(is_upper_snake && !info.reason.is_empty(), "{info:?}");
    let retry_after = status.get_details_retry_info().and_then(|retry| retry.retry_delay);
    Refusal {
        code,
        reason: info.reason,
        message: status.message().into(),
        metadata: info.metadata,
        retry_after,
    }
}
