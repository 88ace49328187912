//! Canonical JSON too large to sort in place, or to read in one block.

use quittance_formats::{
    Digest,
    json::{Canonical, DEFAULT_DEPTH, Fault, JsonError, MOST_DEPTH, streamed_digest},
};

use crate::support::canonical;

fn streamed(text: impl AsRef<[u8]>) -> Option<Digest> {
    streamed_digest(text.as_ref(), text.as_ref().len(), MOST_DEPTH)
}

#[track_caller]
fn assert_both_ways(text: &str, expected: &str) {
    assert!(Canonical::parse_within(text, MOST_DEPTH).unwrap().as_text() == expected);
    assert_eq!(streamed(text), Some(Digest::of(expected)));
}

fn object(keys: impl Iterator<Item = u32>) -> String {
    format!("{{{}}}", Vec::from_iter(keys.map(|key| format!(r#""{key:05}":{key}"#))).join(","))
}

#[test]
fn large_objects_are_sorted_inside_and_beside_each_other() {
    for count in [1000, 70_000] {
        let (down, up) = (object((0..count).rev()), object(0..count));
        assert_both_ways(
            &format!(r#"[{{"c":1,"b":[{down},{{"y":1,"x":2}},{down}],"a":{{"k":{down}}}}},{down}]"#),
            &format!(r#"[{{"a":{{"k":{up}}},"b":[{up},{{"x":2,"y":1}},{up}],"c":1}},{up}]"#),
        );
    }
}

#[test]
fn objects_are_sorted_at_every_depth() {
    assert_both_ways(
        &(r#"{"z":"#.repeat(MOST_DEPTH) + "1" + &r#","a":0}"#.repeat(MOST_DEPTH)),
        &(r#"{"a":0,"z":"#.repeat(MOST_DEPTH) + "1" + &"}".repeat(MOST_DEPTH)),
    );
}

#[test]
fn a_duplicate_in_a_large_object_is_refused_at_its_place() {
    let text = format!("{{\"b\":{},\n\"a\":1e3,\n  \"b\":2,\"b\":3}}", object((0..1000).rev()));
    assert_eq!(Canonical::parse(&text), Err(JsonError { fault: Fault::DuplicateKey, line: 3, column: 3 }));
    assert_eq!(streamed(text), None);
}

#[test]
fn a_million_digits_offset_as_large_an_exponent() {
    let zeros = "0".repeat(1_000_000);
    let read =
        |text: String| Canonical::parse(text).map(|json| json.to_string()).map_err(|error| error.fault);
    assert_eq!(read(format!("[-0.{zeros}15e1000001,25{zeros}E-1000001]")).unwrap(), "[-1.5,2.5]");
    assert_eq!(
        read(format!("[0.{zeros}e+1{zeros},1e-1{zeros},1.5{zeros},1e{zeros}2]")).unwrap(),
        "[0,0,1.5,100]"
    );
    assert_eq!(read(format!("0.{zeros}1e1{zeros}")), Err(Fault::Overflow));
}

#[test]
fn a_block_may_end_anywhere() {
    let (piece, item) = (r"é🧾\ud83e\uddfe\n\\", r#"{"b":-1.50e1, "a":false},"#);
    for shift in 0..item.len() {
        let (padding, string, items) = (" ".repeat(shift), piece.repeat(4000), item.repeat(3000));
        let text = format!("\u{feff}{padding}[\"{string}\",{items}null]");
        assert_eq!(streamed(&text), Some(Digest::of(canonical(&text))), "{shift}");
    }
}

#[test]
fn a_stream_never_has_a_digest_that_the_whole_text_lacks() {
    let spaces = " ".repeat(300_000);
    for tail in [b"\xFF".as_slice(), b"\xC3", b"2", &[0x80; 300_000]] {
        assert_eq!(streamed([b"1", spaces.as_bytes(), tail].concat()), None);
    }
    assert_eq!(streamed_digest("[[]]".as_bytes(), 4, 1), None);
    assert_eq!(streamed_digest("[[]]".as_bytes(), 4, DEFAULT_DEPTH), Some(Digest::of("[[]]")));

    let endless_number = format!("1.{}e1", "0".repeat(300_000));
    assert_eq!(canonical(&endless_number), "10");
    assert!(streamed(endless_number).is_none_or(|digest| digest == Digest::of("10")));
}
