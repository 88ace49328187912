//! The rules of paid calls, refunds and bounties. Nothing here waits, reads a clock or makes an id.
//!
//! [`Books::apply`] decides what a commit stores, and [`step`] decides what an operation does next.

mod audience;
mod books;
mod bounty;
mod budget;
mod credentials;
mod deferral;
mod ending;
mod finding;
mod operation;
mod receipt;
mod refund;
mod request;
mod seller;
mod step;
mod trial;

pub use audience::Audience;
pub use books::{
    Admit, AdmitBounty, AdmitRefund, Advance, Answer, Books, Changes, Command, Needs, Payload, PayloadKind,
    Rejection, Row, Stage,
};
pub use bounty::{Award, BOUNTY_SELLER, Bounty, Offer};
pub use budget::{Budget, Caps, GrantUse, Revocation};
pub use credentials::{Credentials, CredentialsId, CredentialsLabel, Registration};
pub use deferral::{Deferral, DeliveryRefusal, DeliveryToken, Handover};
pub use ending::{Conclusion, Delivery, Denial, Failure, Form, Money, Outcome, Refusal};
pub use finding::{FindingRefusal, Purchase, SignedListing};
pub use operation::{Approval, DisputeRead, Kind, Nonce, Operation, OperationKey, Phase, Setback};
pub use refund::{Refund, RefundRefusal};
pub use request::{Request, RequestKey, Terms};
pub use seller::{Mcp, McpVersion, Protocol, Seller, SellerKey, Transform};
pub use step::{
    Effect, Event, IllegalEvent, Output, Policy, Postponement, Prize, Reply, Report, Ruling, RunResult,
    Standing, Verdict, Write, step,
};
pub use trial::{MAX_RETRIES, Outline, ProblemRefusal, Scale, Trial};

/// The key of a record that is named by a hash: a budget, a listing or a purchase.
pub type DigestKey = (quittance_formats::Tenant, quittance_formats::Digest);
