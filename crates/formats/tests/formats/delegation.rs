//! Each way in which a delegation can try to widen its parent.

use quittance_formats::{
    Digest, Rail,
    constraint::Constraint,
    grant::{Chain, Grant, Holder, TokenError, Widening},
    keys::{Sign, SignatureError},
};
use serde_json::json;

use crate::{grants::grant, support::Key};

const ISSUER: Key = Key(7);
const HOLDER: Key = Key(1);

fn held_by(key: &Key, max_depth: u8) -> Option<Holder> {
    Some(Holder { key: key.public_key(), max_depth })
}

fn constraint(tag: &str, value: serde_json::Value) -> Constraint {
    Constraint::from_parts(tag, &value.to_string()).unwrap()
}

fn regions(values: &[&str]) -> Constraint {
    constraint("argument_one_of", json!({"pointer": "/region", "values": values}))
}

fn approval_above(units: u32) -> Constraint {
    constraint("require_approval_above", json!({"threshold_units": units}))
}

fn purchase(listing: &str) -> Constraint {
    let (id, settlement) = (Digest::of(listing), json!({"mode": "local_reversible_hold"}));
    constraint(
        "require_finding_purchase",
        json!({"finding_id": id, "listing_id": id, "settlement": settlement}),
    )
}

/// Its constraints are a digest, a marker, two regions, a size and a threshold, in that order.
fn root() -> Grant {
    let mut root = Grant { holder: held_by(&HOLDER, 2), ..grant() };
    root.tools.push("search".parse().unwrap());
    root.constraints.extend([
        purchase("one"),
        regions(&["eu", "us"]),
        Constraint::MaxArgsSize(64),
        approval_above(50),
    ]);
    root
}

fn child() -> Grant {
    Grant { holder: held_by(&Key(2), 1), parent: Some(root().id()), ..root() }
}

/// Signs the child whatever it says, as no honest client would.
fn present(root: Grant, child: Grant, signer: &Key) -> Result<(), TokenError> {
    Chain::decode(&format!("{}~{}", root.sign(&ISSUER), child.sign(signer)))?.verify(&ISSUER.trusted())
}

fn invalid(cause: Widening) -> Result<(), TokenError> {
    Err(TokenError::Delegation { depth: 1, cause })
}

#[test]
fn a_child_may_narrow_everything_at_once() {
    let mut narrow = Grant { max_total: 100.into(), max_invocations: 1, expires_at: 1, ..child() };
    narrow.tools.truncate(1);
    narrow.constraints.splice(2.., [regions(&["eu"]), Constraint::MaxArgsSize(63), approval_above(0)]);
    assert_eq!(present(root(), narrow, &HOLDER), Ok(()));
}

#[test]
fn each_widening_is_refused_by_name() {
    use Widening::*;

    type Change = fn(&mut Grant);
    let cases: [(Change, _); _] = [
        (|it| it.holder = None, Unbound),
        (|it| it.holder = held_by(&Key(2), 2), TooDeep),
        (|it| it.parent = None, Changed("parent")),
        (|it| it.tenant = "other".parse().unwrap(), Changed("tenant")),
        (|it| it.payer = "other".parse().unwrap(), Changed("payer")),
        (|it| it.seller = "other".parse().unwrap(), Changed("seller")),
        (|it| it.rail = Rail::PrepaidFinal, Changed("rail")),
        (|it| it.currency = "EUR".parse().unwrap(), Changed("currency")),
        (|it| it.price = 99.into(), Changed("price")),
        (|it| it.price = 101.into(), Changed("price")),
        (|it| it.tools.push("other".parse().unwrap()), Wider("tools")),
        (|it| it.max_total = 501.into(), Wider("max_total")),
        (|it| it.max_invocations += 1, Wider("max_invocations")),
        (|it| it.expires_at += 1, Wider("expires_at")),
        (|it| drop(it.constraints.remove(0)), DeliveryConstraint),
        (|it| drop(it.constraints.remove(1)), DeliveryConstraint),
        (|it| it.constraints[0] = Constraint::OutputDigestSha256(Digest::of("[]")), DeliveryConstraint),
        (|it| it.constraints[1] = purchase("another"), DeliveryConstraint),
        (|it| it.constraints.push(purchase("another")), DeliveryConstraint),
        (|it| drop(it.constraints.remove(2)), LooserConstraint),
        (|it| it.constraints[2] = regions(&["eu", "asia"]), LooserConstraint),
        (|it| it.constraints[3] = Constraint::MaxArgsSize(65), LooserConstraint),
        (|it| it.constraints[4] = approval_above(51), LooserConstraint),
        (|it| it.constraints.resize(17, approval_above(0)), TooManyConstraints),
    ];
    for (change, cause) in cases {
        let mut wide = child();
        change(&mut wide);
        assert_eq!(present(root(), wide, &HOLDER), invalid(cause));
    }
}

#[test]
fn a_holder_cannot_add_a_digest_to_test_guesses_at_an_output() {
    let root = Grant { constraints: Vec::new(), ..root() };
    let child = Grant { parent: Some(root.id()), constraints: grant().constraints, ..child() };
    assert_eq!(present(root, child, &HOLDER), invalid(Widening::DeliveryConstraint));
}

#[test]
fn only_the_holder_of_a_bound_grant_delegates_it() {
    assert_eq!(present(root(), child(), &Key(2)), invalid(Widening::NotTheHolder));
    assert_eq!(present(grant(), child(), &HOLDER), invalid(Widening::ParentUnbound));

    let mut forged = Chain::decode(&format!("{}~{}", root().sign(&ISSUER), child().sign(&Key(2)))).unwrap();
    forged.delegations[0].issuer_key = HOLDER.public_key();
    assert_eq!(forged.verify(&ISSUER.trusted()), Err(SignatureError::Mismatch.into()));
}

#[test]
fn a_link_is_no_token_without_its_parents() {
    let alone = Chain::decode(&child().sign(&HOLDER)).unwrap().verify(&ISSUER.trusted());
    assert_eq!(alone, Err(SignatureError::UntrustedKey(HOLDER.public_key()).into()));
}
