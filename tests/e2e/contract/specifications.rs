//! Keeps `docs/specifications.md` from naming a test that has gone.

use std::fs;

use crate::harness::in_checkout;

#[test]
fn every_test_that_the_table_names_exists() {
    let page = fs::read_to_string(in_checkout("docs/specifications.md")).unwrap();
    let named = Vec::from_iter(page.split('`').filter_map(|span| span.split_once(".rs:")));
    assert!(!named.is_empty());
    for (file, name) in named {
        let root =
            if file.starts_with("crates/") || file.starts_with("services/") { "" } else { "tests/e2e" };
        let source = fs::read_to_string(in_checkout(root).join(format!("{file}.rs"))).unwrap_or_default();
        // Of what follows each test attribute, the first function is the test.
        let mut tests = source.split("test]").skip(1).filter_map(|rest| rest.split_once("fn "));
        assert!(tests.any(|(_, rest)| rest.starts_with(&format!("{name}("))), "{file}.rs has no test {name}");
    }
}
