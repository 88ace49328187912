//! Sellers as a real marketplace has them: MCP servers, behind credentials, and changing while they trade.

mod changes;
mod credentials;
mod mcp;
mod python;
mod signatures;

use prost_types::FieldMask;
use quittance_proto::admission::v1::{self as admission, UpdateSellerRequest};
use serde_json::Value;
use tonic::Status;

use crate::harness::{Call, Client};

impl Client {
    /// Changes the named fields of `acme`.
    async fn update_acme(&self, fields: &[&str], to: admission::Seller) -> Result<admission::Seller, Status> {
        let request = UpdateSellerRequest {
            seller: Some(admission::Seller { seller_id: "acme".into(), ..to }),
            update_mask: Some(FieldMask { paths: fields.iter().map(ToString::to_string).collect() }),
        };
        Ok(self.admission().update_seller(request).await?.into_inner().seller.unwrap())
    }
}

impl Call {
    /// Empty if there is none.
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The body, or `null` if there is none.
    fn message(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }
}

fn with_header(name: &str, value: &str, seller: admission::Seller) -> admission::Seller {
    admission::Seller { headers: [(name.into(), value.into())].into(), ..seller }
}
