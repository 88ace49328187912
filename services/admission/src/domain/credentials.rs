//! What a seller needs from its caller before it serves a call.
//!
//! A seller's settings are copied into each of its operations, and hashed into their receipts. Its secrets are
//! therefore a record of their own, which a call reads when it is sent.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::Seller;

quittance_formats::id_type!(pub CredentialsId, CredentialSets, "crd_");

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// PEM. They vouch for the seller in place of this machine's authorities.
    pub authorities: Option<String>,
    /// Each one signs every request, so that a seller can change over at its own pace.
    pub signing_keys: Vec<Vec<u8>>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// Where a seller's credentials are, and all that may be shown of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CredentialsLabel {
    pub id: CredentialsId,
    pub header_names: Vec<String>,
    pub has_authorities: bool,
    pub signs: bool,
}

/// A seller with its credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub seller: Seller,
    pub credentials: Credentials,
}

impl Registration {
    /// What takes the place of `current`.
    ///
    /// Credentials keep their id for as long as the address stays. So a rotation reaches the calls that are
    /// open, and a call to the old address never carries what was given for the new one.
    pub fn new(
        seller: Seller,
        credentials: Credentials,
        current: Option<&Self>,
        unused_id: CredentialsId,
    ) -> Self {
        let kept_id =
            current.filter(|it| it.seller.url == seller.url).and_then(|it| it.seller.credentials_id());
        let label = (credentials != Credentials::default()).then(|| CredentialsLabel {
            id: kept_id.unwrap_or(unused_id),
            header_names: credentials.headers.keys().cloned().collect(),
            has_authorities: credentials.authorities.is_some(),
            signs: !credentials.signing_keys.is_empty(),
        });
        Self { seller: Seller { credentials: label, ..seller }, credentials }
    }
}
