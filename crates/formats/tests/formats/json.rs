//! Canonical JSON: the faults that other implementations have had, and the edges of the grammar.

use quittance_formats::json::{Canonical, Fault, JsonError, MOST_DEPTH};

use crate::support::canonical;

#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> (Fault, usize, usize) {
    let JsonError { fault, line, column } = Canonical::parse(text).unwrap_err();
    (fault, line, column)
}

#[test]
fn keys_sort_by_utf16_unit() {
    assert_eq!(canonical(r#"{"\uff21":1,"\ud83d\ude80":2}"#), "{\"\u{1f680}\":2,\"\u{ff21}\":1}");
}

#[test]
fn keys_sort_by_their_characters_and_not_by_their_escapes() {
    assert_eq!(
        canonical(r#"{"a":1,"\"":2,"\n":3,"!":4,"\u0001":5,"":6,"\\":7,"a\u0000":8}"#),
        r#"{"":6,"\u0001":5,"\n":3,"!":4,"\"":2,"\\":7,"a":1,"a\u0000":8}"#
    );
}

#[test]
fn numbers_are_written_as_ecmascript_writes_them() {
    let written = "[0.000001,1e-7,0,1,100000000000000000000,1e+21]";
    assert_eq!(canonical("[1e-6,1e-7,-0.0,1.0,1e20,1e21]"), written);
    assert_eq!(canonical(written), written);
    assert_eq!(
        canonical("[-0,1E2,1e+2,5e-324,1e-400,1.7976931348623157e308]"),
        "[0,100,100,5e-324,0,1.7976931348623157e+308]"
    );
}

#[test]
fn numbers_of_every_magnitude_and_length_are_laid_out_as_ecmascript_does() {
    let mantissas =
        ["1", "-1.5", "9.999999999999", "1.0000000000001", "9.999999999999999", "1.2345678901234567"];
    for (exponent, mantissa) in (-330..308).flat_map(|exponent| mantissas.map(|it| (exponent, it))) {
        let literal = format!("{mantissa}e{exponent}");
        let double: f64 = literal.parse().unwrap();
        let point = if double.fract() == 0.0 { "." } else { "" };
        for text in [literal, format!("{double}{point}0")] {
            assert_eq!(canonical(&text), ryu_js::Buffer::new().format(double), "{text}");
        }
    }
}

#[test]
fn long_decimals_are_kept_only_if_no_shorter_or_nearer_one_has_their_double() {
    // The gap between doubles changes at each power of two.
    let centres = (-20..54).flat_map(|power| [1.0, 1.1, 1.7].map(|factor| factor * 2_f64.powi(power)));
    for (centre, digits) in centres.flat_map(|centre| [16, 17, 18].map(|digits| (centre, digits))) {
        let places = (1..).find(|places| centre * 10_f64.powi(*places) >= 10_f64.powi(digits - 1)).unwrap();
        let places = usize::try_from(places).unwrap();
        let nearest: u64 = format!("{centre:.places$}").replace('.', "").parse().unwrap();
        for neighbour in nearest - 25..nearest + 25 {
            let mut text = format!("{neighbour:00$}", places + 1);
            text.insert(text.len() - places, '.');
            assert_eq!(
                canonical(&text),
                ryu_js::Buffer::new().format(text.parse::<f64>().unwrap()),
                "{text}"
            );
        }
    }
}

#[test]
fn a_fraction_lands_on_the_nearest_double() {
    let text = "[0.9999999999999999,1.5777777777770001]";
    assert_eq!(canonical(text), text);
}

#[test]
fn integers_of_64_bits_keep_their_digits() {
    for exact in ["9007199254740993", "18446744073709551615", "-9223372036854775808"] {
        assert_eq!(canonical(exact), exact);
    }
    assert_eq!(canonical("9007199254740993.0"), "9007199254740992");
}

#[test]
fn a_longer_integer_is_refused_unless_its_canonical_text_has_its_value() {
    for inexact in ["18446744073709551617", "18446744073709551616", "-9223372036854775809"] {
        assert_eq!(refusal(inexact), (Fault::InexactInteger, 1, 1));
    }
    assert_eq!(canonical("18446744073709552000"), "18446744073709552000");
    assert_eq!(canonical("1000000000000000000000000"), "1e+24");
}

#[test]
fn bad_text_is_refused_at_its_place_and_never_repaired() {
    let cases: [(&[u8], _); 10] = [
        (br#"{"n":1,"n":2}"#, (Fault::DuplicateKey, 1, 8)),
        (br#"{"n":1,"\u006e":2}"#, (Fault::DuplicateKey, 1, 8)),
        (b"{\r\n \"n\":1,\r\n \"a\":{},\r\n \"n\":2}", (Fault::DuplicateKey, 4, 2)),
        (br#""\udc00\ud800""#, (Fault::LoneSurrogate, 1, 2)),
        (br#""\ud800\u0041""#, (Fault::LoneSurrogate, 1, 2)),
        (b"\"\xC3\xA9\xFF\"", (Fault::InvalidUtf8, 1, 3)),
        (b"[1e309]", (Fault::Overflow, 1, 2)),
        (b"\"a\tb\"", (Fault::ControlCharacter, 1, 3)),
        (br#""\x41""#, (Fault::InvalidEscape, 1, 2)),
        (b"[1,", (Fault::UnexpectedEnd, 1, 4)),
    ];
    for (text, expected) in cases {
        assert_eq!(refusal(text), expected, "{}", text.escape_ascii());
    }
}

#[test]
fn what_is_nearly_json_is_refused() {
    let texts = [
        "",
        " ",
        "01",
        "-",
        "+1",
        "1.",
        ".5",
        "1e",
        "0x10",
        "NaN",
        "Infinity",
        "True",
        "nul",
        "'a'",
        "[1,]",
        "[,1]",
        "[1 2]",
        "{a:1}",
        "{\"a\"}",
        "{\"a\":1,}",
        "{\"a\":1]",
        "1 2",
        "{}{}",
        "1 // note",
        "\u{a0}1",
        "\u{c}1",
        "\"\\u12\"",
        "\"\\u+123\"",
        "\"open",
        "\u{feff}\u{feff}1",
        "1\0",
    ];
    for text in texts {
        assert!(Canonical::parse(text).is_err(), "{text:?}");
    }
}

#[test]
fn strings_have_the_fewest_escapes() {
    assert_eq!(
        canonical(r#""\u0041\/\u0008\u000C\u000a\u001F\u007f\u009f\u2028\u00e9\u0022""#),
        "\"A/\\b\\f\\n\\u001f\u{7f}\u{9f}\u{2028}é\\\"\""
    );
}

#[test]
fn a_file_as_an_editor_saves_it_has_the_digest_of_the_clean_one() {
    let saved = Canonical::parse("\u{feff}{\r\n\t\"b\" : 1e2,\r\n\t\"\\u0061\" : 1.0\r\n}\r\n").unwrap();
    assert_eq!(saved.digest(), quittance_formats::Digest::of(r#"{"a":1,"b":100}"#));
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(canonical(nested(128)), nested(128));
    assert_eq!(refusal(nested(129)), (Fault::TooDeep(128), 1, 129));
    let endless = Canonical::parse_within("{\"a\":".repeat(1_000_000), usize::MAX);
    assert_eq!(endless.unwrap_err().fault, Fault::TooDeep(MOST_DEPTH));
}

#[test]
fn neither_an_error_nor_debug_output_quotes_the_text() {
    let error = Canonical::parse(r#"{"secret":1,"secret":2}"#).unwrap_err();
    let value = Canonical::parse(r#""secret""#).unwrap();
    assert!(!format!("{error} {error:?} {value:?}").contains("secret"));
}
