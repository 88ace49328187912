//! Numbers: read as text, and written by ECMAScript's rules.

use super::{Fault, Misread, decimal, expected, scan};

/// Rust's parser reads only part of a huge exponent, which matters once a literal has the digits to offset it.
const LONG_LITERAL_BYTES: usize = 4096;

/// Writes the number that starts at `start`, and returns where it ends.
#[inline]
pub(super) fn rewrite(text: &str, start: usize, out: &mut Vec<u8>) -> Result<usize, Misread> {
    let bytes = text.as_bytes();
    let unsigned = start + usize::from(bytes[start] == b'-');
    let is_below_one = bytes.get(unsigned) == Some(&b'0');
    let whole_end = if is_below_one { unsigned + 1 } else { digits(bytes, unsigned)? };
    let mut end = whole_end;
    if bytes.get(end) == Some(&b'.') {
        end = digits(bytes, end + 1)?;
    }

    if let Some(b'e' | b'E') = bytes.get(end) {
        let sign = usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end = digits(bytes, end + 1 + sign)?;
    } else {
        let whole = if is_below_one { &[] } else { &bytes[unsigned..whole_end] };
        let fraction = bytes.get(whole_end + 1..end).unwrap_or_default();
        let fraction =
            &fraction[..fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)];
        if decimal::is_canonical(whole, fraction) {
            let kept = match (whole, fraction) {
                ([], []) => unsigned..whole_end,
                (_, []) => start..whole_end,
                _ => start..whole_end + 1 + fraction.len(),
            };
            scan::append(bytes, kept, out);
            return Ok(end);
        }
    }

    let write = if end == whole_end { write_long_integer } else { write_double };
    write(&text[start..end], out).map_err(|fault| (fault, start))?;
    Ok(end)
}

/// Where the run of one or more digits at `start` ends.
#[inline]
fn digits(bytes: &[u8], start: usize) -> Result<usize, Misread> {
    match scan::digit_run(&bytes[start..]) {
        0 => Err(expected("a digit", bytes, start)),
        count => Ok(start + count),
    }
}

fn write_long_integer(literal: &str, out: &mut Vec<u8>) -> Result<(), Fault> {
    if literal.len() < 19 || literal.parse::<u64>().is_ok() || literal.parse::<i64>().is_ok() {
        out.extend_from_slice(literal.as_bytes());
        return Ok(());
    }
    let start = out.len();
    write_double(literal, out)?;
    let is_exact = significant_digits(&out[start..]).eq(significant_digits(literal.as_bytes()));
    is_exact.ok_or(Fault::InexactInteger)
}

/// An integer and its nearest double have the same value exactly when these agree. The last comes first.
fn significant_digits(number: &[u8]) -> impl Iterator<Item = &u8> {
    let mantissa = number.split(|byte| *byte == b'e').next().unwrap_or(number);
    mantissa.iter().rev().filter(|byte| byte.is_ascii_digit()).skip_while(|digit| **digit == b'0')
}

/// The same number as `0.DIGITS`, with no zero first, so that its exponent alone gives its size.
fn normalized(literal: &str) -> String {
    let (mantissa, exponent) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
    let (sign, unsigned) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    let digits = digits.trim_start_matches('0');
    let exponent = exponent.parse().unwrap_or(if exponent.starts_with('-') { i64::MIN } else { i64::MAX });
    format!("{sign}0.{digits}0e{}", i128::from(exponent) + digits.len() as i128 - fraction.len() as i128)
}

fn write_double(literal: &str, out: &mut Vec<u8>) -> Result<(), Fault> {
    let double =
        if literal.len() < LONG_LITERAL_BYTES { literal.parse() } else { normalized(literal).parse() };
    let double = double.ok().filter(|double: &f64| double.is_finite()).ok_or(Fault::Overflow)?;
    // Doubles sort as their bits do, and a range of integers takes one comparison.
    let is_within = |low: f64, high: f64| (low.to_bits()..high.to_bits()).contains(&double.abs().to_bits());
    // Żmij is quicker, but lays these out in another way than ECMAScript.
    if double == 0.0 || is_within(1e-6, 1e-5) || is_within(1e16, 1e21) {
        out.extend_from_slice(ryu_js::Buffer::new().format_finite(double).as_bytes());
    } else {
        let mut buffer = zmij::Buffer::new();
        let shortest = buffer.format_finite(double);
        out.extend_from_slice(shortest.strip_suffix(".0").unwrap_or(shortest).as_bytes());
    }
    Ok(())
}
