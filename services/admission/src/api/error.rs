//! Admission's errors, each with its status code and stable reason.

use std::time::Duration;

use quittance_formats::{
    AccountId, SellerId,
    constraint::{ConstraintError, UNSUPPORTED_CARRIER_URN, Unenforceable},
    grant::TokenError,
    json::JsonError,
};
use quittance_runtime::{db::DbError, problem::Problem};
use tonic::{Code, Status};

use crate::{
    domain::{DeliveryRefusal, Rejection},
    gate::Shed,
    grants::VerifyError,
    peers::PeerError,
    watchers::{MAX_WATCHERS, MAX_WATCHERS_EACH},
};

/// Long enough that refusals cost little beside the work that goes on.
const OVERLOAD_RETRY_DELAY: Duration = Duration::from_millis(500);
const OUTAGE_RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Problem(#[from] Problem),
    #[error(transparent)]
    Database(#[from] DbError),
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error(transparent)]
    Shed(#[from] Shed),
    #[error("new calls are paused; `quittance resume` admits them again")]
    Paused,

    #[error("`arguments` are not JSON with a canonical form: {0}")]
    MalformedArguments(#[from] JsonError),
    #[error("`arguments` are larger than the limit of {0} bytes")]
    ArgumentsTooLarge(usize),
    #[error("a constraint is refused: {0}")]
    Constraint(#[from] ConstraintError),
    #[error("{0}")]
    Unenforceable(#[from] Unenforceable),
    #[error("a grant token is refused: {0}")]
    Token(#[from] TokenError),
    #[error("a grant belongs to another tenant")]
    ForeignGrant,
    #[error("none of the grants names this seller and tool")]
    NoMatchingGrant,
    #[error("this needs a `holder_proof`: the signature of the key that the grant is bound to")]
    ProofMissing,
    #[error("the `holder_proof` is not the holder's signature on this request")]
    ProofInvalid,
    #[error("no preflight with this `request_id` and payer gave that `execution_nonce`")]
    UnknownNonce,
    #[error(
        "this `request_id` was used for a request with another `{0}`; repeat that one unchanged, or use a new id"
    )]
    RequestChanged(&'static str),

    #[error("there is no seller `{0}`; register it with `quittance seller add`")]
    SellerNotFound(SellerId),
    #[error("the seller `{0}` is registered with other settings; set `replace` to change them")]
    SellerExists(SellerId),
    #[error("the seller `{0}` is paused; `quittance seller resume` admits its calls again")]
    SellerPaused(SellerId),
    #[error("the payee `{0}` has no account; open it with `quittance account create`")]
    PayeeNotFound(AccountId),
    #[error("the payer `{0}` has no account; open it with `quittance account create`")]
    PayerNotFound(AccountId),

    #[error("there is no such operation")]
    OperationNotFound,
    #[error("the operation has not ended yet; wait for it")]
    StillOpen,
    #[error("the call was not allowed, so it has no output for the buyer")]
    OutputWithheld,
    #[error("the output has been deleted, by retention or erasure")]
    OutputDeleted,
    #[error("the stored output is damaged: it no longer has the hash in its receipt")]
    OutputDamaged,
    #[error("the operation has no stored output that was denied")]
    NoDeniedOutput,
    #[error("a bounty has no output; read its winning entry with `quittance submission artifact`")]
    BountyHasNoOutput,
    #[error("the operation is not stuck, and will end by itself")]
    NotStuck,
    #[error(
        "it is too late to cancel: the seller has been called, the bounty is open, or money is on its way"
    )]
    TooLateToCancel,

    #[error("no call to this seller came with that `delivery_token`")]
    UnknownDeliveryToken,
    #[error(transparent)]
    Delivery(#[from] DeliveryRefusal),

    #[error(
        "the `cursor` is another tenant's or installation's, or a restore has undone it; watch `from_start`"
    )]
    UnknownCursor,
    #[error(
        "too many streams: a replica serves {MAX_WATCHERS}, and {MAX_WATCHERS_EACH} to one tenant, user or seller"
    )]
    TooManyWatchers,
    #[error("the caller's principal has been changed or removed; open the stream again with its last cursor")]
    PrincipalChanged,

    #[error("there is no such operation, or it never asked for an approval")]
    NoApprovalAsked,
    #[error("whoever requested a call cannot decide on its approval")]
    OwnRequest,
    #[error("the call has another `{0}` than this decision is for")]
    OtherProposal(&'static str),
    #[error("the call has already been approved or rejected")]
    AlreadyDecided,
    #[error("the call no longer waits for an approval: it expired or was cancelled")]
    NoLongerWaiting,

    #[error("the seller `{0}` has no `listing_key`; give it one with `quittance seller add --listing-key`")]
    NoListingKey(SellerId),
    #[error("the listing is not signed by its seller's `listing_key`")]
    ListingUnsigned,
    #[error("there is no such listing")]
    ListingNotFound,
    #[error("the operation is not a reveal that was paid for")]
    PurchaseNotFound,
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Changed { field } => Self::RequestChanged(field),
            Rejection::Paused => Self::Paused,
            Rejection::UnknownSeller(seller) => Self::SellerNotFound(seller),
            Rejection::SellerPaused(seller) => Self::SellerPaused(seller),
            Rejection::UnknownNonce => Self::UnknownNonce,
            Rejection::IllegalTransition => DbError::rejected("an illegal change of state").into(),
        }
    }
}

impl From<VerifyError> for Error {
    fn from(error: VerifyError) -> Self {
        match error {
            VerifyError::Token(error) => error.into(),
            VerifyError::Keys(error) => error.into(),
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let problem = |code, reason| Problem::new(code, reason, &error);
        let overloaded = |reason| problem(Code::Unavailable, reason).retry_after(OVERLOAD_RETRY_DELAY);
        Self::from(match &error {
            Error::Problem(problem) => problem.clone(),
            Error::Database(error) => error.clone().into(),
            Error::Peer(_) => {
                problem(Code::Unavailable, "SERVICE_UNAVAILABLE").retry_after(OUTAGE_RETRY_DELAY)
            }
            Error::Shed(Shed::RateLimited { limit, wait }) => {
                problem(Code::ResourceExhausted, "RATE_LIMITED").with("limit", limit).retry_after(*wait)
            }
            Error::Shed(Shed::Draining) => overloaded("SHUTTING_DOWN"),
            Error::Shed(Shed::SellerBusy) => overloaded("SELLER_BUSY"),
            Error::Shed(Shed::Busy | Shed::OutOfMemory) => overloaded("OVERLOADED"),
            Error::Paused => problem(Code::Unavailable, "PAUSED").retry_after(OUTAGE_RETRY_DELAY),

            Error::MalformedArguments(_) => problem(Code::InvalidArgument, "MALFORMED_ARGUMENTS"),
            Error::ArgumentsTooLarge(limit) => {
                problem(Code::InvalidArgument, "ARGUMENTS_TOO_LARGE").with("limit", limit)
            }
            Error::Constraint(ConstraintError::UnknownType) => {
                problem(Code::InvalidArgument, "UNKNOWN_CONSTRAINT")
            }
            Error::Constraint(_) => problem(Code::InvalidArgument, "MALFORMED_CONSTRAINT"),
            Error::Unenforceable(Unenforceable::Custom) => {
                problem(Code::InvalidArgument, "UNSUPPORTED_CONSTRAINT")
            }
            Error::Unenforceable(_) => {
                problem(Code::InvalidArgument, "UNSUPPORTED_CARRIER").with("urn", UNSUPPORTED_CARRIER_URN)
            }
            Error::Token(TokenError::Signature(_)) | Error::ForeignGrant => {
                problem(Code::PermissionDenied, "UNTRUSTED_GRANT")
            }
            Error::Token(TokenError::Delegation { .. }) => {
                problem(Code::PermissionDenied, "INVALID_DELEGATION")
            }
            Error::ProofMissing => problem(Code::PermissionDenied, "HOLDER_PROOF_REQUIRED"),
            Error::ProofInvalid => problem(Code::PermissionDenied, "INVALID_HOLDER_PROOF"),
            Error::UnknownNonce => problem(Code::PermissionDenied, "UNKNOWN_NONCE"),
            Error::Token(_) => problem(Code::InvalidArgument, "MALFORMED_GRANT"),
            Error::NoMatchingGrant => problem(Code::PermissionDenied, "NO_MATCHING_GRANT"),
            Error::RequestChanged(field) => {
                problem(Code::AlreadyExists, "REQUEST_CHANGED").with("field", field)
            }

            Error::SellerNotFound(seller) => {
                problem(Code::NotFound, "SELLER_NOT_FOUND").with("seller", seller)
            }
            Error::SellerExists(seller) => {
                problem(Code::AlreadyExists, "SELLER_EXISTS").with("seller", seller)
            }
            Error::SellerPaused(seller) => problem(Code::Unavailable, "SELLER_PAUSED")
                .with("seller", seller)
                .retry_after(OUTAGE_RETRY_DELAY),
            Error::PayeeNotFound(payee) => {
                problem(Code::FailedPrecondition, "PAYEE_NOT_FOUND").with("payee", payee)
            }

            Error::PayerNotFound(payer) => {
                problem(Code::FailedPrecondition, "PAYER_NOT_FOUND").with("payer", payer)
            }
            Error::BountyHasNoOutput => problem(Code::FailedPrecondition, "BOUNTY_HAS_NO_OUTPUT"),
            Error::OperationNotFound => problem(Code::NotFound, "OPERATION_NOT_FOUND"),
            Error::StillOpen => problem(Code::FailedPrecondition, "OPERATION_OPEN"),
            Error::OutputWithheld => problem(Code::FailedPrecondition, "OUTPUT_WITHHELD"),
            Error::OutputDeleted => problem(Code::FailedPrecondition, "OUTPUT_DELETED"),
            Error::OutputDamaged => problem(Code::DataLoss, "OUTPUT_DAMAGED"),
            Error::NoDeniedOutput => problem(Code::FailedPrecondition, "NO_DENIED_OUTPUT"),
            Error::NotStuck => problem(Code::FailedPrecondition, "NOT_STUCK"),
            Error::TooLateToCancel => problem(Code::FailedPrecondition, "TOO_LATE_TO_CANCEL"),

            Error::UnknownDeliveryToken => problem(Code::NotFound, "UNKNOWN_DELIVERY_TOKEN"),
            Error::Delivery(DeliveryRefusal::AlreadyDelivered) => {
                problem(Code::AlreadyExists, "ALREADY_DELIVERED")
            }
            Error::Delivery(DeliveryRefusal::TooLate) => {
                problem(Code::FailedPrecondition, "DELIVERY_TOO_LATE")
            }

            Error::UnknownCursor => problem(Code::FailedPrecondition, "UNKNOWN_CURSOR"),
            Error::TooManyWatchers => overloaded("TOO_MANY_WATCHERS"),
            Error::PrincipalChanged => overloaded("PRINCIPAL_CHANGED"),

            Error::NoApprovalAsked => problem(Code::NotFound, "APPROVAL_NOT_FOUND"),
            Error::OwnRequest => problem(Code::PermissionDenied, "OWN_REQUEST"),
            Error::OtherProposal(field) => {
                problem(Code::FailedPrecondition, "OTHER_PROPOSAL").with("field", field)
            }
            Error::AlreadyDecided => problem(Code::FailedPrecondition, "ALREADY_DECIDED"),
            Error::NoLongerWaiting => problem(Code::FailedPrecondition, "NO_LONGER_WAITING"),

            Error::NoListingKey(seller) => {
                problem(Code::FailedPrecondition, "NO_LISTING_KEY").with("seller", seller)
            }
            Error::ListingUnsigned => problem(Code::PermissionDenied, "UNTRUSTED_LISTING"),
            Error::ListingNotFound => problem(Code::NotFound, "LISTING_NOT_FOUND"),
            Error::PurchaseNotFound => problem(Code::NotFound, "PURCHASE_NOT_FOUND"),
        })
    }
}
