//! Reading a seller's credentials. No error quotes them, not even a header's name, which may be a misplaced value.

use std::collections::{BTreeMap, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use http::HeaderName;
use quittance_proto::admission::v1 as pb;
use quittance_runtime::problem::Problem;

use crate::{dispatch, domain::Credentials};

const MAX_HEADERS: usize = 16;
const MAX_NAME_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 8 << 10;
const MAX_AUTHORITIES_BYTES: usize = 64 << 10;
const MAX_SIGNING_SECRETS: usize = 2;

pub fn read(given: &pb::Seller) -> Result<Credentials, Problem> {
    Ok(Credentials {
        headers: headers(&given.headers)?,
        authorities: authorities(&given.ca_certificates)?,
        signing_keys: signing_keys(&given.signing_secrets)?,
    })
}

pub fn headers(given: &HashMap<String, String>) -> Result<BTreeMap<String, String>, Problem> {
    let invalid = |rule: &str| Problem::invalid("seller.headers", rule);
    if given.len() > MAX_HEADERS {
        return Err(invalid(&format!("must be at most {MAX_HEADERS}")));
    }
    let mut headers = BTreeMap::new();
    for (name, value) in given {
        let name = name.trim().parse::<HeaderName>().ok().filter(|it| it.as_str().len() <= MAX_NAME_BYTES);
        let name = name.ok_or_else(|| invalid("must have names such as `Authorization` or `X-Api-Key`"))?;
        if let Some(reserved) = dispatch::reserved_header(&name) {
            return Err(invalid(&format!(
                "must not include `{reserved}`, which Quittance or HTTP itself sets"
            )));
        }
        let value = value.trim();
        let is_printable = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if !is_printable || !(1..=MAX_VALUE_BYTES).contains(&value.len()) {
            return Err(invalid(&format!(
                "must each have one line of 1 to {MAX_VALUE_BYTES} printable ASCII characters as its value"
            )));
        }
        if headers.insert(name.to_string(), value.into()).is_some() {
            return Err(invalid("must not have one name twice, in any letter case"));
        }
    }
    Ok(headers)
}

pub fn authorities(pem: &str) -> Result<Option<String>, Problem> {
    let invalid = |rule: &str| Err(Problem::invalid("seller.ca_certificates", rule));
    if pem.is_empty() {
        Ok(None)
    } else if pem.len() > MAX_AUTHORITIES_BYTES {
        invalid("must be at most 64 KiB")
    } else if pem.contains("PRIVATE KEY") {
        invalid("must hold no private key; give the authority's certificate alone")
    } else if !dispatch::are_authorities(pem) {
        invalid("must be one or more certificates in PEM, from `-----BEGIN CERTIFICATE-----` on")
    } else {
        Ok(Some(pem.into()))
    }
}

pub fn signing_keys(secrets: &[String]) -> Result<Vec<Vec<u8>>, Problem> {
    let invalid = |rule: &str| Problem::invalid("seller.signing_secrets", rule);
    if secrets.len() > MAX_SIGNING_SECRETS {
        return Err(invalid("must be at most two: the old one and the new"));
    }
    let decode = |secret: &String| {
        let key = STANDARD_NO_PAD.decode(secret.trim().strip_prefix("whsec_")?.trim_end_matches('=')).ok();
        key.filter(|key| (24..=64).contains(&key.len()))
    };
    let keys: Option<_> = secrets.iter().map(decode).collect();
    keys.ok_or_else(|| invalid("must each be `whsec_` and the base64 of 24 to 64 random bytes"))
}
