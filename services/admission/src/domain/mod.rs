//! The rules of a paid call. Nothing here waits, reads a clock or makes an id.
//!
//! [`Books::apply`] decides what a commit stores, and [`step`] decides what an operation does next.

mod books;
mod budget;
mod ending;
mod operation;
mod receipt;
mod request;
mod seller;
mod step;

pub use books::{
    Admit, Advance, Answer, Books, Changes, Command, Needs, Payload, PayloadKind, Rejection, Row,
};
pub use budget::Budget;
pub use ending::{Conclusion, Delivery, Denial, Failure, Form, Money, Outcome, Refusal};
pub use operation::{DisputeRead, Operation, OperationKey, Phase, Setback};
pub use request::{Caps, GrantUse, Request, RequestKey, Terms};
pub use seller::{Protocol, Seller, SellerKey, Transform};
pub use step::{Effect, Event, IllegalEvent, Output, Policy, Reply, RunResult, Standing, Write, step};
