//! Grant tokens, and the constraints that they carry.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use quittance_formats::{
    Digest, Rail,
    constraint::{Constraint, ConstraintError, Unenforceable, expected_digest},
    grant::{Chain, Grant, MAX_TOKEN_BYTES, TokenError},
    json::Canonical,
    keys::{Sign, SignatureError},
};
use serde_json::{Value, json};

use crate::support::{Key, tamperings};

/// Signed once by `Key(7)`. Tokens that are in users' hands must stay good.
const ISSUED: &str = include_str!("../fixtures/grant.token");

pub fn grant() -> Grant {
    let grant = json!({
        "tenant": "market", "request_id": "g1", "payer": "alice", "seller": "acme", "tools": ["report"],
        "rail": "reversible_hold", "currency": "USD", "price": 100, "max_total": 500, "max_invocations": 5,
        "expires_at": 1_900_000_000,
        "constraints": [{"type": "output_digest_sha256", "value": Digest::of("{}")}],
    });
    serde_json::from_value(grant).unwrap()
}

fn content_of(token: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(&token.trim()["qg1.".len()..]).unwrap()).unwrap()
}

fn token_of(content: &[u8]) -> String {
    format!("qg1.{}", BASE64_URL_SAFE_NO_PAD.encode(content))
}

fn accept(token: &str) -> Result<Grant, TokenError> {
    let chain = Chain::decode(token)?;
    chain.verify(&Key(7).trusted())?;
    Ok(chain.root.grant)
}

#[test]
fn the_format_of_a_token_does_not_change() {
    assert_eq!(grant().sign(&Key(7)), ISSUED.trim());
    assert_eq!(accept(ISSUED), Ok(grant()));
}

#[test]
fn a_change_to_any_field_is_refused() {
    for content in tamperings(&content_of(ISSUED)) {
        assert!(accept(&token_of(Canonical::of(&content).as_bytes())).is_err(), "{content}");
    }
}

#[test]
fn the_key_inside_a_token_is_not_trusted() {
    let forged = grant().sign(&Key(8));
    assert_eq!(accept(&forged), Err(SignatureError::UntrustedKey(Key(8).public_key()).into()));
}

#[test]
fn a_grant_keeps_its_id_under_another_key() {
    let id_under = |key| Chain::decode(&grant().sign(&key)).unwrap().leaf().id();
    assert_eq!(id_under(Key(7)), id_under(Key(8)));
    assert_ne!(id_under(Key(7)), Grant { max_invocations: 6, ..grant() }.id());
}

#[test]
fn an_unknown_constraint_makes_the_token_invalid() {
    let mut content = content_of(ISSUED);
    content["grant"]["constraints"][0]["type"] = "path_prefix".into();
    let error = Chain::decode(&token_of(Canonical::of(&content).as_bytes())).unwrap_err();
    assert!(matches!(error, TokenError::Malformed(_)), "{error}");
}

#[test]
fn what_is_not_a_token_is_refused_by_name() {
    let spaced = serde_json::to_vec_pretty(&content_of(ISSUED)).unwrap();
    assert_eq!(accept(&token_of(&spaced)), Err(TokenError::NotCanonical));
    assert_eq!(accept(&ISSUED.replace("qg1.", "qg2.")), Err(TokenError::NotAToken));
    assert_eq!(accept("qg1.not base64"), Err(TokenError::NotAToken));
    assert_eq!(accept(&"q".repeat(MAX_TOKEN_BYTES + 1)), Err(TokenError::TooLong));
}

#[test]
fn a_digest_is_exactly_64_lowercase_hex_digits() {
    let digest = Digest::of("{}").to_string();
    assert!(Constraint::from_parts("output_digest_sha256", &digest).is_ok());
    let malformed = [
        digest.to_uppercase(),
        digest[1..].into(),
        format!("{digest}0"),
        format!("0x{digest}"),
        format!(" {digest}"),
    ];
    for value in malformed {
        assert_eq!(
            Constraint::from_parts("output_digest_sha256", &value),
            Err(ConstraintError::MalformedDigest)
        );
    }
}

#[test]
fn constraints_that_cannot_be_enforced_are_told_apart() {
    use Rail::{PrepaidFinal, ReversibleHold};
    let digest = Digest::of("{}");
    let bound = || Constraint::OutputDigestSha256(digest);
    let custom = |key: &str| Constraint::Custom(key.into(), digest.to_string());
    let purchase = |settlement: Value| {
        let marker = json!({"finding_id": digest, "listing_id": digest, "settlement": settlement});
        Constraint::from_parts("require_finding_purchase", &marker.to_string()).unwrap()
    };
    let local = || purchase(json!({"mode": "local_reversible_hold"}));
    let escrow = purchase(json!({"mode": "cross_org_escrow", "settlement_profile_sha256": digest}));
    let cases = [
        (vec![bound(), local(), Constraint::MaxArgsSize(9)], ReversibleHold, false, Ok(Some(digest))),
        (vec![local()], ReversibleHold, false, Err(Unenforceable::MarkerWithoutDigest)),
        (vec![bound(), local(), local()], ReversibleHold, false, Err(Unenforceable::SeveralMarkers)),
        (vec![bound(), escrow], ReversibleHold, false, Err(Unenforceable::ForeignSettlement)),
        (vec![], PrepaidFinal, true, Ok(None)),
        (vec![bound()], ReversibleHold, false, Ok(Some(digest))),
        (vec![bound()], PrepaidFinal, false, Err(Unenforceable::FinalRail)),
        (vec![bound()], ReversibleHold, true, Err(Unenforceable::MustPrepay)),
        (vec![bound(), bound()], ReversibleHold, false, Err(Unenforceable::SeveralDigests)),
        (
            vec![bound(), custom("output_digest_sha256")],
            ReversibleHold,
            false,
            Err(Unenforceable::Downgraded),
        ),
        (vec![bound(), custom("region")], ReversibleHold, false, Err(Unenforceable::Custom)),
        (
            vec![Constraint::OutputDigestSha256(Digest::of("null"))],
            ReversibleHold,
            false,
            Err(Unenforceable::NullDigest),
        ),
    ];
    for (constraints, rail, must_prepay, expected) in cases {
        assert_eq!(expected_digest(&constraints, rail, must_prepay), expected, "{constraints:?}");
    }
}

#[test]
fn argument_constraints_compare_values_and_fail_closed() {
    let rule = r#"{"pointer": "/to/0", "values": ["eu", 1e2, {"b": 1, "a": 18446744073709551615}]}"#;
    let rule = Constraint::from_parts("argument_one_of", rule).unwrap();
    let cases = [
        (r#"{"to": ["eu"]}"#, true),
        (r#"{"to": [100.0, 7]}"#, true),
        (r#"{"to": [{"a": 18446744073709551615, "b": 1}]}"#, true),
        (r#"{"to": [{"a": 18446744073709551614, "b": 1}]}"#, false),
        (r#"{"to": ["EU"]}"#, false),
        (r#"{"to": ["100"]}"#, false),
        (r#"{"to": []}"#, false),
        (r#""eu""#, false),
    ];
    for (arguments, is_admitted) in cases {
        assert_eq!(rule.admits(&Canonical::parse(arguments).unwrap()), is_admitted, "{arguments}");
    }
    let (tag, value) = rule.to_parts();
    assert_eq!(Constraint::from_parts(tag, &value), Ok(rule));
}

#[test]
fn a_malformed_value_names_its_constraint() {
    let cases = [
        ("argument_one_of", r#"{"pointer": "region", "values": []}"#),
        ("argument_one_of", r#"{"pointer": "/region", "values": [], "else": true}"#),
        ("max_args_size", "-1"),
        ("require_approval_above", "100"),
        ("require_finding_recovery", "{"),
    ];
    for (tag, value) in cases {
        let error = Constraint::from_parts(tag, value).unwrap_err();
        assert!(error.to_string().starts_with(&format!("the value of `{tag}` is malformed")), "{error}");
    }
}
