//! Edits by JSON Pointer.

use proptest::{prelude::*, sample::Index};
use quittance_formats::json::{Canonical, Pointer};
use serde_json::Value;

use crate::{
    json_properties::model,
    support::{pointers_into, seeded},
};

fn without(text: &str, pointer: &str) -> String {
    Canonical::parse(text).unwrap().remove(&pointer.parse().unwrap()).to_string()
}

#[test]
fn a_removal_takes_its_comma_along() {
    let cases = [
        (r#"{"a":1,"b":2,"c":3}"#, "/a", r#"{"b":2,"c":3}"#),
        (r#"{"a":1,"b":2,"c":3}"#, "/b", r#"{"a":1,"c":3}"#),
        (r#"{"a":1,"b":2,"c":3}"#, "/c", r#"{"a":1,"b":2}"#),
        (r#"{"a":[{"b":"],"}]}"#, "/a/0/b", r#"{"a":[{}]}"#),
        (r#"{"":1,"a/b":2,"~1":3}"#, "/", r#"{"a/b":2,"~1":3}"#),
        (r#"{"/":2,"~1":3}"#, "/~01", r#"{"/":2}"#),
    ];
    for (text, pointer, expected) in cases {
        assert_eq!(without(text, pointer), expected, "{pointer}");
    }
}

#[test]
fn a_pointer_at_nothing_changes_nothing() {
    let text = r#"{"ab":[1,2],"s":"{\"x\":1}"}"#;
    for pointer in ["/a", "/ab/2", "/ab/-", "/ab/01", "/ab/+1", "/ab/", "/ab/0/0", "/s/x"] {
        assert_eq!(without(text, pointer), text, "{pointer}");
    }
}

#[test]
fn a_malformed_pointer_is_refused() {
    for text in ["", "a", "#/a", "/a~", "/a~2"] {
        assert!(text.parse::<Pointer>().is_err(), "{text}");
    }
}

/// A value, and a pointer to something in it.
fn pointed() -> impl Strategy<Value = (Value, String)> {
    (model(), any::<Index>()).prop_map(|(model, index)| {
        let value = serde_json::from_str(&format!("[{}]", model.canonical())).unwrap();
        let pointer = index.get(&pointers_into(&value)).clone();
        (value, pointer)
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_replacement_equals_the_same_edit_on_a_tree((mut value, pointer) in pointed()) {
        let edited = Canonical::of(&value).replace(&pointer.parse().unwrap(), &Canonical::of(&"[redacted]"));
        *value.pointer_mut(&pointer).unwrap() = "[redacted]".into();
        prop_assert_eq!(edited.to_string(), Canonical::of(&value).to_string());
    }

    #[test]
    fn a_removal_equals_the_same_edit_on_a_tree((mut value, pointer) in pointed()) {
        let edited = Canonical::of(&value).remove(&pointer.parse().unwrap());
        let (parent, token) = pointer.rsplit_once('/').unwrap();
        match value.pointer_mut(parent).unwrap() {
            Value::Array(items) => items.remove(token.parse().unwrap()),
            object => object.as_object_mut().unwrap().remove(&token.replace("~1", "/").replace("~0", "~")).unwrap(),
        };
        prop_assert_eq!(edited.to_string(), Canonical::of(&value).to_string());
    }
}
