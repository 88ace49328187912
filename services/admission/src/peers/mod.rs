//! The other three services, in the terms of the step function.

mod payments;
mod signer;
mod verification;

use std::time::Duration;

use quittance_formats::Tenant;
use quittance_proto::common::v1::ItemError;
use quittance_runtime::{access::TENANT_HEADER, client::Connection};
use tonic::{Request, Response, Status};
pub use verification::Revoked;

use crate::domain::{Event, Postponement};

/// For an RPC that is not batched.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Connections that carry admission's credential.
pub struct Peers {
    pub payments: Connection,
    pub verification: Connection,
    pub signer: Connection,
}

pub(crate) struct Clients {
    pub payments: payments::Payments,
    pub verification: verification::Verification,
    pub signer: signer::Signer,
}

impl Clients {
    pub fn new(peers: Peers) -> Self {
        Self {
            payments: payments::Payments::new(peers.payments),
            verification: verification::Verification::new(peers.verification),
            signer: signer::Signer::new(peers.signer),
        }
    }
}

/// Why another service gave no usable answer.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("{service} did not answer: {} ({:?})", status.message(), status.code())]
    Unanswered { service: &'static str, status: Status },
    #[error("{service} gave an answer that this version does not understand")]
    Unreadable { service: &'static str },
    #[error("{service} refused: {} ({})", error.message, error.reason)]
    Refused { service: &'static str, error: ItemError },
    #[error("payments is waiting for a card network")]
    Postponed(Postponement),
}

impl From<PeerError> for Event {
    fn from(error: PeerError) -> Self {
        match error {
            PeerError::Postponed(deferral) => Self::Postponed(deferral),
            PeerError::Refused { .. } => Self::Contradicted(error.to_string()),
            PeerError::Unanswered { .. } | PeerError::Unreadable { .. } => Self::Faltered(error.to_string()),
        }
    }
}

/// A service's name, from which its errors are made.
#[derive(Clone, Copy)]
struct Service(&'static str);

impl Service {
    /// Makes one RPC about a tenant's records.
    async fn ask<Message, Answer, Rpc>(
        self,
        tenant: &Tenant,
        message: Message,
        rpc: impl FnOnce(Request<Message>) -> Rpc,
    ) -> Result<Answer, PeerError>
    where
        Rpc: Future<Output = Result<Response<Answer>, Status>>,
    {
        let mut request = Request::new(message);
        request.metadata_mut().insert(TENANT_HEADER, tenant.as_str().parse().map_err(|_| self.unreadable())?);
        // An RPC's future takes 9 KB, which every call would otherwise carry and copy for the few that ask.
        self.in_time(Box::pin(rpc(request))).await
    }

    async fn in_time<Answer>(
        self,
        rpc: impl Future<Output = Result<Response<Answer>, Status>>,
    ) -> Result<Answer, PeerError> {
        let answer = tokio::time::timeout(TIMEOUT, rpc).await;
        let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer in time")));
        answer.map(Response::into_inner).map_err(|status| self.unanswered(status))
    }

    fn unanswered(self, status: Status) -> PeerError {
        PeerError::Unanswered { service: self.0, status }
    }

    fn unreadable(self) -> PeerError {
        PeerError::Unreadable { service: self.0 }
    }

    fn refused(self, error: ItemError) -> PeerError {
        PeerError::Refused { service: self.0, error }
    }
}
