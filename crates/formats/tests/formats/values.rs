//! Amounts, names and states.

use quittance_formats::{
    AccountId, Amount, AmountError, Digest, Reference, RequestId, State, Timestamp, ToolName,
};
use strum::VariantArray;

#[test]
fn an_amount_is_a_whole_count_that_any_json_reader_holds_exactly() {
    assert_eq!("9007199254740991".parse(), Ok(Amount::MAX));
    let cases = [
        ("1.50", AmountError::NotWhole),
        ("1e3", AmountError::NotWhole),
        ("", AmountError::NotWhole),
        ("-1", AmountError::Negative),
        ("9007199254740992", AmountError::TooLarge),
        ("99999999999999999999", AmountError::TooLarge),
    ];
    for (text, error) in cases {
        assert_eq!(text.parse::<Amount>(), Err(error), "{text}");
    }
    assert!(serde_json::from_str::<Amount>("-1").is_err());
    assert_eq!(Amount::MAX.checked_add(1.into()), None);
    assert_eq!(Amount::ZERO.checked_sub(1.into()), None);
}

#[test]
fn a_name_cannot_leave_its_place_in_a_url_a_header_or_a_log() {
    for text in ["", ".", "..", "a/b", "a?b", "a#b", "a%2f", "a b", "a\r\nb", "-a", "é", &"a".repeat(129)] {
        assert!(text.parse::<ToolName>().is_err(), "{text:?}");
    }
    assert!("alice+1@example.com".parse::<AccountId>().is_ok());
    assert!("a\nb".parse::<RequestId>().is_err());
}

#[test]
fn a_reference_is_one_line_of_any_text() {
    for text in ["order 17", "=1+1", "注文 \"7\", é", &"é".repeat(255)] {
        assert_eq!(text.parse::<Reference>().map(|reference| reference.to_string()), Ok(text.into()));
    }
    for text in ["", "a\nb", "a\0", "\u{1b}[0m", &"a".repeat(256)] {
        assert!(text.parse::<Reference>().is_err(), "{text:?}");
    }
}

#[test]
fn a_time_is_read_as_people_type_it() {
    let cases = [
        ("2027-02", "2027-02-01T00:00:00.000Z"),
        (" 2027-01-31 ", "2027-01-31T00:00:00.000Z"),
        ("2027-01-31 09:30", "2027-01-31T09:30:00.000Z"),
        ("2027-01-31t09:30:05z", "2027-01-31T09:30:05.000Z"),
        ("2027-01-31 09:30:00+01:00", "2027-01-31T08:30:00.000Z"),
        ("2027-01-31T09:30:00.0001Z", "2027-01-31T09:30:00.001Z"),
    ];
    for (text, time) in cases {
        assert_eq!(text.parse::<Timestamp>().map(|time| time.to_string()), Ok(time.into()));
    }
    for text in ["", "2027", "2027-02-30", "01/02/2027", "2027-01-31T09:30[Europe/Paris]", "today"] {
        assert!(text.parse::<Timestamp>().is_err(), "{text:?}");
    }
}

#[test]
fn a_stream_hashes_its_chunks_digests_one_after_another() {
    let (first, second) = (Digest::of("1"), Digest::of("2"));
    assert_eq!(Digest::of_stream([first, second]), Digest::of(format!("{first}{second}")));
}

#[test]
fn seven_of_the_eighteen_states_are_terminal() {
    let terminal = State::VARIANTS.iter().filter(|state| state.is_terminal());
    assert_eq!((terminal.count(), State::VARIANTS.len()), (7, 18));
}
