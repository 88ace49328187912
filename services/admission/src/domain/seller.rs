//! A seller, as an operator registered it.

use std::time::Duration;

use quittance_formats::{
    AccountId, Currency, FeeRate, SellerId, Tenant,
    json::{Canonical, Pointer},
    keys::PublicKey,
};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{CredentialsId, CredentialsLabel};

pub type SellerKey = (Tenant, SellerId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seller {
    pub tenant: Tenant,
    pub id: SellerId,
    pub url: Url,
    pub protocol: Protocol,
    pub payee: AccountId,
    pub currency: Currency,
    pub timeout: Duration,
    /// How long after dispatch it may deliver, if it is a slow seller.
    pub delivery_window: Option<Duration>,
    /// Whether it may be sent one attempt twice.
    pub idempotent: bool,
    pub transforms: Vec<Transform>,
    pub max_concurrency: u32,
    /// The key that signs its listings.
    pub listing_key: Option<PublicKey>,
    pub fee: FeeRate,
    pub credentials: Option<CredentialsLabel>,
    /// Whether new calls to it are refused.
    pub is_paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    Http,
    Grpc,
    Mcp(Mcp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mcp {
    /// Without one, the server is asked.
    pub version: Option<McpVersion>,
    /// Whether a result that is one text holds JSON. A guess would give the texts `a` and `"a"` one digest.
    pub text_is_json: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr,
)]
pub enum McpVersion {
    /// Each request stands alone.
    #[strum(serialize = "2026-07-28")]
    Stateless,
    /// A session begins with `initialize`.
    #[strum(serialize = "2025-11-25")]
    Handshake,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transform {
    Remove(Pointer),
    Redact(Pointer),
}

impl Seller {
    pub fn credentials_id(&self) -> Option<CredentialsId> {
        self.credentials.as_ref().map(|label| label.id)
    }

    /// Edits an output, or one chunk of a stream, before it is hashed.
    pub fn transform(&self, output: Canonical) -> Canonical {
        self.transforms.iter().fold(output, |output, transform| match transform {
            Transform::Remove(pointer) => output.remove(pointer),
            Transform::Redact(pointer) => output.replace(pointer, &Canonical::of(&"[redacted]")),
        })
    }
}

impl Keyed for Seller {
    type Key = SellerKey;

    fn key(&self) -> SellerKey {
        (self.tenant.clone(), self.id.clone())
    }
}
