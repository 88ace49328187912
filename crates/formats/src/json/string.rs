//! Strings: the fewest escapes, and keys in the order of their UTF-16 units.

use std::cmp::Ordering;

use super::{Fault, Misread, scan};

/// For each character that has a short escape, the letter that follows its backslash.
const LETTERS: [u8; 256] = table(b"\"\\\x08\x0C\n\r\t", b"\"\\bfnrt");
/// The reverse, with the one short escape that is read and never written.
const ESCAPED: [u8; 256] = table(b"\"\\bfnrt/", b"\"\\\x08\x0C\n\r\t/");
const HEX_DIGITS: [u8; 256] = table(
    b"0123456789abcdefABCDEF",
    &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 10, 11, 12, 13, 14, 15],
);
const ABSENT: u8 = 0xFF;

const fn table<const N: usize>(keys: &[u8; N], values: &[u8; N]) -> [u8; 256] {
    let (mut table, mut index) = ([ABSENT; 256], 0);
    while index < N {
        table[keys[index] as usize] = values[index];
        index += 1;
    }
    table
}

/// Writes a string from `at`, which is inside it, and returns where it ends.
///
/// All that comes before a fault has been written, so a string that was cut short can go on from there.
#[inline]
pub(super) fn rewrite(text: &[u8], mut at: usize, out: &mut Vec<u8>) -> Result<usize, Misread> {
    loop {
        let end = at + scan::plain_run(&text[at..]);
        scan::append(text, at..end, out);
        at = match text.get(end) {
            Some(b'"') => {
                out.push(b'"');
                return Ok(end + 1);
            }
            Some(b'\\') => rewrite_escapes(text, end, out)?,
            Some(_) => return Err((Fault::ControlCharacter, end)),
            None => return Err((Fault::UnexpectedEnd, end)),
        };
    }
}

#[inline]
fn rewrite_escapes(text: &[u8], mut at: usize, out: &mut Vec<u8>) -> Result<usize, Misread> {
    while text.get(at) == Some(&b'\\') {
        let (character, length) = read_escape(&text[at..]).map_err(|fault| (fault, at))?;
        write_character(character, out);
        at += length;
    }
    Ok(at)
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
#[inline(always)]
fn read_escape(text: &[u8]) -> Result<(char, usize), Fault> {
    match *text.get(1).ok_or(Fault::UnexpectedEnd)? {
        b'u' => {
            let first = utf16_unit(text).ok_or(Fault::InvalidEscape)?;
            if let Some(character) = char::from_u32(first.into()) {
                return Ok((character, 6));
            }
            let pair =
                utf16_unit(&text[6..]).and_then(|second| char::decode_utf16([first, second]).next()?.ok());
            pair.map(|character| (character, 12)).ok_or(Fault::LoneSurrogate)
        }
        letter => match ESCAPED[usize::from(letter)] {
            ABSENT => Err(Fault::InvalidEscape),
            byte => Ok((byte.into(), 2)),
        },
    }
}

#[inline(always)]
fn utf16_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.first_chunk::<4>()?;
    let [a, b, c, d] = digits.map(|digit| u16::from(HEX_DIGITS[usize::from(digit)]));
    (a | b | c | d < 16).then_some(a << 12 | b << 8 | c << 4 | d)
}

#[inline(always)]
pub(super) fn write_character(character: char, out: &mut Vec<u8>) {
    let Ok(byte @ ..0x80) = u8::try_from(character) else {
        // Copies of a fixed size need no call.
        return match *character.encode_utf8(&mut [0; 4]).as_bytes() {
            [a, b] => out.extend_from_slice(&[a, b]),
            [a, b, c] => out.extend_from_slice(&[a, b, c]),
            ref bytes => out.extend_from_slice(bytes),
        };
    };
    match LETTERS[usize::from(byte)] {
        ABSENT if byte < 0x20 => {
            let last = b"0123456789abcdef"[usize::from(byte & 0xF)];
            out.extend_from_slice(&[b'\\', b'u', b'0', b'0', b'0' + (byte >> 4), last]);
        }
        ABSENT => out.push(byte),
        letter => out.extend_from_slice(&[b'\\', letter]),
    }
}

/// Compares the canonical keys that `a` and `b` start with, after their opening quotes.
#[inline]
pub(super) fn utf16_order(a: &[u8], b: &[u8]) -> Ordering {
    let is_own_rank = |byte: u8| byte != b'"' && byte != b'\\' && byte < 0xEE;
    for (index, (x, y)) in a.iter().zip(b).enumerate() {
        if !(is_own_rank(*x) && is_own_rank(*y)) {
            return order_by_rank(&a[index..], &b[index..]);
        } else if x != y {
            return x.cmp(y);
        }
    }
    Ordering::Equal
}

#[inline(never)]
fn order_by_rank(a: &[u8], b: &[u8]) -> Ordering {
    utf16_ranks(a).cmp(utf16_ranks(b))
}

/// A key's UTF-8 bytes up to its closing quote, changed so that they sort as its UTF-16 units do.
fn utf16_ranks(mut key: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let (rank, length) = match *key.first()? {
            b'"' => return None,
            // Canonical text escapes only ASCII.
            b'\\' => {
                read_escape(key).ok().and_then(|(ascii, length)| Some((ascii.try_into().ok()?, length)))?
            }
            // U+E000 to U+FFFF come after the surrogates, which stand for the characters led by 0xF0 to 0xF4.
            lead @ (0xEE | 0xEF) => (lead + 0x10, 1),
            byte => (byte, 1),
        };
        key = &key[length..];
        Some(rank)
    })
}
