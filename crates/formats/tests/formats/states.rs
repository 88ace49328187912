//! The table of transitions, and the diagram that is drawn from it.

use std::{fmt::Write, fs};

use quittance_formats::State;
use strum::VariantArray;

fn diagram() -> String {
    let mut text = format!("```mermaid\nstateDiagram-v2\n    [*] --> {}\n", State::Prepared);
    for state in State::VARIANTS {
        state.successors().iter().for_each(|next| writeln!(text, "    {state} --> {next}").unwrap());
    }
    text + "```\n"
}

#[test]
fn the_diagram_in_the_docs_is_drawn_from_the_table() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/states.md")).unwrap();
    assert!(page.contains(&diagram()), "docs/states.md should have this diagram:\n{}", diagram());
}

#[test]
fn there_are_18_states_and_7_are_terminal() {
    let terminal = State::VARIANTS.iter().filter(|state| state.is_terminal());
    assert_eq!((State::VARIANTS.len(), terminal.count()), (18, 7));
}

#[test]
fn denied_after_delivery_is_legal_only_from_finalizing() {
    let sources =
        State::VARIANTS.iter().filter(|state| state.successors().contains(&State::DeniedAfterDelivery));
    assert_eq!(Vec::from_iter(sources), [&State::Finalizing]);
}

#[test]
fn a_history_starts_at_prepared_and_skips_nothing() {
    use State::*;

    assert!(State::is_legal_history([Prepared, MutationReady, MutationSubmitted, EconomicMutationApplied]));
    assert!(!State::is_legal_history([MutationReady, MutationSubmitted]));
    assert!(!State::is_legal_history([Prepared, MutationReady, EconomicMutationApplied]));
    assert!(!State::is_legal_history([Prepared, CompensatedBeforeDispatch, CompensatedBeforeDispatch]));
}
