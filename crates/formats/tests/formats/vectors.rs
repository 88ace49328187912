//! The published vectors of RFC 8785 and of Chio.

use std::{fs, path::Path};

use quittance_formats::{Digest, keys::Sign, receipt};
use serde_json::Value;

use crate::support::{Key, canonical, trusting};

fn vector(path: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/vectors").join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

fn cases(file: &str, list: &str) -> Vec<Value> {
    let file: Value = serde_json::from_str(&vector(&format!("chio/{file}.json"))).unwrap();
    file[list].as_array().filter(|cases| !cases.is_empty()).unwrap().clone()
}

fn text<'a>(case: &'a Value, field: &str) -> &'a str {
    case[field].as_str().unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn rfc_8785() {
    for name in ["arrays", "french", "structures", "values"] {
        let [input, output] = ["input", "output"].map(|side| vector(&format!("rfc8785/{side}/{name}.json")));
        assert_eq!(canonical(input), output, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn chio_canonical_json() {
    for case in cases("canonical", "cases") {
        assert_eq!(canonical(text(&case, "input_json")), text(&case, "canonical_json"), "{}", case["id"]);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn chio_hashes() {
    for case in cases("hashing", "cases") {
        assert_eq!(Digest::of(text(&case, "input_utf8")).to_string(), text(&case, "sha256_hex"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn chio_signatures() {
    let json =
        cases("signing", "json_cases").into_iter().map(|case| (canonical(text(&case, "input_json")), case));
    let utf8 =
        cases("signing", "utf8_cases").into_iter().map(|case| (text(&case, "input_utf8").into(), case));
    for (message, case) in json.chain(utf8) {
        let key = text(&case, "public_key_hex").parse().unwrap();
        let verdict =
            trusting(key).verify(key, message.as_bytes(), text(&case, "signature_hex").parse().unwrap());
        assert_eq!(verdict.is_ok(), case["expected_verify"], "{}", case["id"]);
    }
}

/// Chio also calls a signature invalid when the fields of a receipt make no sense together. The seal
/// alone cannot tell, so such a case is held against its id only.
#[test]
#[ignore = "needs ../shared"]
fn chio_receipt_seals() {
    for case in cases("receipt", "cases") {
        let expected = &case["expected"];
        assert_eq!(expected["signer_key_hex"], Key(7).public_key().to_string());
        let opened = receipt::open(case["receipt"].to_string(), &Key(7).trusted());
        let has_wrong_id = matches!(opened, Err(receipt::ReceiptError::WrongId));
        assert_eq!(!has_wrong_id, expected["receipt_id_valid"], "{}", case["id"]);
        assert!(opened.is_ok() || expected["signature_valid"] == false, "{}", case["id"]);
    }
}
