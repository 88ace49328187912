//! Documents of many shapes, drawn from a seed.
//!
//! No integer passes 2^53, beyond which RFC 8785 rounds it and Quittance does not.

use rand::{RngExt, SeedableRng, rngs::SmallRng};

pub const SIZE: usize = 16 << 20;

/// A document: `open`, as many items as fit with `between` them, and `close`.
pub struct Shape {
    pub name: &'static str,
    open: &'static str,
    between: &'static str,
    close: &'static str,
    item: Item,
}

type Item = fn(&mut SmallRng) -> String;

pub const SHAPES: &[Shape] = &[
    array("text", |rng| paragraph(rng, PLAIN)),
    array("numbers", |rng| if rng.random() { integer(rng) } else { price(rng) }),
    array("small objects", sorted_object),
    Shape {
        name: "one string",
        open: r#"{"title":"Report","body":""#,
        between: " ",
        close: r#""}"#,
        item: |rng| word(rng, PLAIN).into(),
    },
    array("text with escapes", |rng| paragraph(rng, ESCAPED)),
    array("non-ASCII text", |rng| paragraph(rng, NON_ASCII)),
    array("escaped non-ASCII text", |rng| paragraph(rng, ESCAPED_NON_ASCII)),
    array("integers", integer),
    array("long floats", long_float),
    array("floats with exponents", |rng| format!("{:.18e}", rng.random_range(-700.0..700.0_f64).exp())),
    Shape {
        name: "long floats in an object",
        open: r#"{"model":"m","embedding":["#,
        between: ",",
        close: "]}",
        item: long_float,
    },
    array("unsorted objects", unsorted_object),
    Shape {
        name: "pretty-printed",
        open: "{\n  \"total\": null,\n  \"items\": [\n",
        between: ",\n",
        close: "\n  ]\n}\n",
        item: pretty_object,
    },
    array("deep objects", |rng| nested(integer(rng))),
    Shape {
        name: "one object of many keys",
        open: "{",
        between: ",",
        close: "}",
        item: |rng| format!(r#""{:012x}":{}"#, rng.random_range(0..1_u64 << 48), rng.random_range(0..100)),
    },
];

const fn array(name: &'static str, item: Item) -> Shape {
    Shape { name, open: "[", between: ",", close: "]", item }
}

impl Shape {
    pub fn generate(&self, seed: u64) -> String {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut text = self.open.to_owned() + &(self.item)(&mut rng);
        while text.len() < SIZE {
            text += self.between;
            text += &(self.item)(&mut rng);
        }
        text + self.close
    }
}

const PLAIN: &[&str] = &["the", "buyer", "pays", "only", "for", "a", "verified", "delivery", "of", "goods."];
const ESCAPED: &[&str] = &["the", "buyer", "pays", r#"\"only\""#, "for", r"goods.\n", r"\tand", r"C:\\tmp"];
const NON_ASCII: &[&str] = &["the", "reçu", "Gebühr", "квитанция", "оплата", "領収書", "支払い", "🧾"];
const ESCAPED_NON_ASCII: &[&str] =
    &["the", r"re\u00e7u", r"\u0447\u0435\u043a", r"\u9818\u53ce\u66f8", r"\ud83e\uddfe", r"a\/b"];

fn word(rng: &mut SmallRng, words: &[&'static str]) -> &'static str {
    words[rng.random_range(..words.len())]
}

fn paragraph(rng: &mut SmallRng, words: &[&'static str]) -> String {
    let count = rng.random_range(20..400);
    format!(r#""{}""#, Vec::from_iter((0..count).map(|_| word(rng, words))).join(" "))
}

fn integer(rng: &mut SmallRng) -> String {
    let bound = 10_i64.pow(rng.random_range(1..=15));
    rng.random_range(-bound / 4..bound).to_string()
}

fn price(rng: &mut SmallRng) -> String {
    format!("{:.2}", rng.random_range(0.0..10_000.0))
}

fn long_float(rng: &mut SmallRng) -> String {
    rng.random_range(-1.0..1.0_f64).to_string()
}

fn fields(rng: &mut SmallRng) -> (u32, &'static str, String, bool) {
    (rng.random(), word(rng, PLAIN), price(rng), rng.random())
}

fn sorted_object(rng: &mut SmallRng) -> String {
    let (id, name, price, sold) = fields(rng);
    format!(r#"{{"id":{id},"name":"{name}","price":{price},"sold":{sold}}}"#)
}

fn unsorted_object(rng: &mut SmallRng) -> String {
    let (id, name, price, sold) = fields(rng);
    format!(r#"{{"name":"{name}","sold":{sold},"id":{id},"price":{{"units":{price},"currency":"USD"}}}}"#)
}

fn pretty_object(rng: &mut SmallRng) -> String {
    let (id, name, price, sold) = fields(rng);
    format!(
        r#"    {{
      "name": "{name}",
      "id": {id},
      "sold": {sold},
      "prices": [
        {price}
      ]
    }}"#
    )
}

/// Unsorted at each of 120 levels. The rival stops at 127.
fn nested(core: String) -> String {
    r#"{"z":"#.repeat(120) + &core + &r#","a":0}"#.repeat(120)
}
