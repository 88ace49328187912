//! Canonical JSON against a model: a value is drawn, and then written as text in a style drawn at random.

use std::collections::BTreeMap;

use proptest::{prelude::*, sample::Index, test_runner::TestRng};
use quittance_formats::json::{Canonical, Fault};

use crate::support::{canonical, seeded};

#[derive(Clone, Debug)]
pub enum Model {
    Word(&'static str),
    Integer(i128),
    Double(f64),
    Text(String),
    Array(Vec<Model>),
    Object(BTreeMap<String, Model>),
}

fn text() -> impl Strategy<Value = String> {
    let awkward = "\0\u{1f}\n\"\\/~,:[]{}ab01\u{7f}é\u{2028}\u{d7ff}\u{e000}\u{ffff}\u{10000}\u{10ffff}";
    let character =
        prop_oneof![3 => prop::sample::select(Vec::from_iter(awkward.chars())), 1 => any::<char>()];
    let characters = |length| prop::collection::vec(character.clone(), length).prop_map(String::from_iter);
    prop_oneof![4 => characters(0..4), 1 => characters(4..40)]
}

pub fn model() -> impl Strategy<Value = Model> {
    use prop::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
    let leaf = prop_oneof![
        prop::sample::select(&["null", "true", "false"]).prop_map(Model::Word),
        (i128::from(i64::MIN)..=u64::MAX.into()).prop_map(Model::Integer),
        (POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO).prop_map(Model::Double),
        (-2000..2000).prop_map(|eighths| Model::Double(f64::from(eighths) / 8.0)),
        text().prop_map(Model::Text),
    ];
    leaf.prop_recursive(4, 48, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Model::Array),
            prop::collection::btree_map(text(), inner, 0..6).prop_map(Model::Object),
        ]
    })
}

impl Model {
    /// RFC 8785, written the slow and obvious way.
    pub fn canonical(&self) -> String {
        match self {
            Self::Word(word) => word.to_string(),
            Self::Integer(integer) => integer.to_string(),
            Self::Double(double) => ryu_js::Buffer::new().format(*double).into(),
            Self::Text(text) => serde_json::to_string(text).unwrap(),
            Self::Array(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(Self::canonical)).join(","))
            }
            Self::Object(members) => {
                let mut members = Vec::from_iter(members);
                members.sort_by_key(|(key, _)| Vec::from_iter(key.encode_utf16()));
                let member = |(key, value): (&String, &Self)| {
                    format!("{}:{}", serde_json::to_string(key).unwrap(), value.canonical())
                };
                format!("{{{}}}", Vec::from_iter(members.into_iter().map(member)).join(","))
            }
        }
    }
}

/// Writes a value with random spacing, key order, escapes and number spellings.
struct Scribe(TestRng);

impl Scribe {
    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices.into_iter().nth(self.0.next_u32() as usize % N).unwrap()
    }

    fn spaced(&mut self, token: String) -> String {
        let [before, after] = [(); 2].map(|()| self.pick(["", "", " ", "\t", "\r\n", "\n  "]));
        format!("{before}{token}{after}")
    }

    fn value(&mut self, value: &Model) -> String {
        let token = match value {
            Model::Word(_) | Model::Integer(_) => value.canonical(),
            Model::Double(it) => self.pick([format!("{it:?}"), format!("{it:E}"), format!("{it:.25e}")]),
            Model::Text(text) => self.string(text),
            Model::Array(items) => {
                let items = Vec::from_iter(items.iter().map(|item| self.value(item)));
                format!("[{}]", self.spaced(items.join(",")))
            }
            Model::Object(members) => {
                let mut members = Vec::from_iter(members.iter().map(|(key, value)| self.member(key, value)));
                members.sort_by_cached_key(|_| self.0.next_u32());
                format!("{{{}}}", self.spaced(members.join(",")))
            }
        };
        self.spaced(token)
    }

    fn member(&mut self, key: &str, value: &Model) -> String {
        let key = self.string(key);
        format!("{}:{}", self.spaced(key), self.value(value))
    }

    fn string(&mut self, text: &str) -> String {
        let character = |character: char| {
            let quoted = serde_json::to_string(&character).unwrap();
            let plain = quoted[1..quoted.len() - 1].to_owned();
            let units = character.encode_utf16(&mut [0; 2]).to_vec();
            let lower = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            let upper = units.iter().map(|unit| format!("\\u{unit:04X}")).collect();
            self.pick([plain.replace('/', "\\/"), plain, lower, upper])
        };
        format!("\"{}\"", text.chars().map(character).collect::<String>())
    }
}

/// A value, and one of the texts that spell it.
fn spelled() -> impl Strategy<Value = (Model, String)> {
    model().prop_perturb(|value, rng| {
        let mut scribe = Scribe(rng);
        let text = format!("{}{}", scribe.pick(["", "", "\u{feff}"]), scribe.value(&value));
        (value, text)
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn every_spelling_of_a_value_has_its_one_canonical_text((value, text) in spelled()) {
        prop_assert_eq!(canonical(text), value.canonical());
    }

    #[test]
    fn canonical_text_canonicalises_to_itself(value in model()) {
        prop_assert_eq!(canonical(value.canonical()), value.canonical());
    }

    #[test]
    fn a_key_is_a_duplicate_however_it_is_spelled(
        text in (text(), prop::collection::btree_map(text(), model(), 0..4)).prop_perturb(|(key, others), rng| {
            let mut scribe = Scribe(rng);
            let others = String::from_iter(others.iter().map(|(key, value)| scribe.member(key, value) + ","));
            format!("{{{}:1,{others}{}:2}}", scribe.string(&key), scribe.string(&key))
        }),
    ) {
        prop_assert_eq!(Canonical::parse(text).unwrap_err().fault, Fault::DuplicateKey);
    }

    #[test]
    fn damaged_text_is_refused_unless_it_is_still_json(
        (_, text) in spelled(),
        place: Index,
        byte in prop_oneof![any::<u8>(), prop::sample::select(br#""\,:[]{}-.e0 "#)],
    ) {
        let mut text = text.trim_start_matches('\u{feff}').as_bytes().to_vec();
        *place.get_mut(&mut text) = byte;
        let is_json = serde_json::from_slice::<serde_json::Value>(&text).is_ok();
        match Canonical::parse(&text) {
            Ok(_) => prop_assert!(is_json),
            Err(error) => prop_assert!(!is_json || matches!(error.fault, Fault::DuplicateKey | Fault::InexactInteger)),
        }
    }
}
