//! Numbers: read as text, and written by ECMAScript's rules.

use super::{Fault, Misread, expected};

/// Writes the number that starts at `start`, and returns where it ends.
pub(super) fn rewrite(text: &str, start: usize, out: &mut Vec<u8>) -> Result<usize, Misread> {
    let bytes = text.as_bytes();
    let unsigned = start + usize::from(bytes[start] == b'-');
    let whole_end = if bytes.get(unsigned) == Some(&b'0') { unsigned + 1 } else { digits(bytes, unsigned)? };
    let mut end = whole_end;
    if bytes.get(end) == Some(&b'.') {
        end = digits(bytes, end + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        let sign = usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end = digits(bytes, end + 1 + sign)?;
    }

    let (literal, is_integer) = (&text[start..end], end == whole_end);
    if is_integer && literal != "-0" && fits_64_bits(literal) {
        out.extend_from_slice(literal.as_bytes());
        return Ok(end);
    }
    let double = literal.parse().ok().filter(|double: &f64| double.is_finite());
    let mut buffer = ryu_js::Buffer::new();
    let shortest = buffer.format_finite(double.ok_or((Fault::Overflow, start))?);
    if is_integer && significant_digits(shortest) != significant_digits(literal) {
        return Err((Fault::InexactInteger, start));
    }
    out.extend_from_slice(shortest.as_bytes());
    Ok(end)
}

/// Where the run of one or more digits at `start` ends.
fn digits(bytes: &[u8], start: usize) -> Result<usize, Misread> {
    match bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(expected("a digit", bytes, start)),
        count => Ok(start + count),
    }
}

fn fits_64_bits(integer: &str) -> bool {
    integer.len() < 19 || integer.parse::<u64>().is_ok() || integer.parse::<i64>().is_ok()
}

/// An integer and its nearest double have the same value exactly when these agree.
fn significant_digits(number: &str) -> String {
    let mantissa = number.split_once('e').map_or(number, |(mantissa, _)| mantissa);
    mantissa.replace(['-', '.'], "").trim_end_matches('0').to_owned()
}
