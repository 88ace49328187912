//! The spellings and shapes that the delivery contract fixes.

use quittance_formats::{
    Digest,
    constraint::{Constraint, DIGEST_MISMATCH_URN, UNSUPPORTED_CARRIER_URN},
    receipt::DeliveryContract,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};

/// `form` is read and written back as it is, and is refused with a member more or a member less.
#[track_caller]
fn assert_closed<T: Serialize + DeserializeOwned>(form: &Value) {
    assert_eq!(&json!(from_value::<T>(form.clone()).unwrap()), form);
    let mut longer = form.clone();
    longer["note"] = true.into();
    assert!(from_value::<T>(longer).is_err());
    for member in form.as_object().unwrap().keys() {
        let mut shorter = form.clone();
        shorter.as_object_mut().unwrap().remove(member);
        assert!(from_value::<T>(shorter).is_err(), "without `{member}`");
    }
}

#[test]
fn a_constraint_is_a_type_and_a_value_and_no_more() {
    assert_closed::<Constraint>(&json!({"type": "output_digest_sha256", "value": Digest::of("1")}));
}

#[test]
fn the_receipt_block_has_its_four_members_and_no_more() {
    assert_closed::<DeliveryContract>(&json!({
        "schema": "chio.delivery-contract.v1",
        "expected_digest": Digest::of("1"),
        "observed_digest": Digest::of("2"),
        "result": "mismatched",
    }));
}

#[test]
fn the_error_urns_are_the_registered_ones() {
    assert_eq!(UNSUPPORTED_CARRIER_URN, "urn:chio:error:kernel:delivery-contract-unsupported-carrier");
    assert_eq!(DIGEST_MISMATCH_URN, "urn:chio:error:kernel:delivery-contract-digest-mismatch");
}
