//! Strings: the fewest escapes, and keys in the order of their UTF-16 units.

use std::cmp::Ordering;

use super::{Fault, Misread};

/// The characters that have a short escape, each with the letter that follows its backslash.
const SHORT_ESCAPES: [(u8, u8); 7] =
    [(b'"', b'"'), (b'\\', b'\\'), (0x08, b'b'), (0x0C, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't')];

/// Writes the string whose opening quote is at `start`, and returns where it ends.
pub(super) fn rewrite(text: &[u8], start: usize, out: &mut Vec<u8>) -> Result<usize, Misread> {
    let (mut copied, mut at) = (start, start + 1);
    loop {
        at += plain_run(&text[at..]);
        match text.get(at) {
            Some(b'"') => {
                out.extend_from_slice(&text[copied..=at]);
                return Ok(at + 1);
            }
            Some(b'\\') => {
                out.extend_from_slice(&text[copied..at]);
                let (character, length) = read_escape(&text[at..]).map_err(|fault| (fault, at))?;
                write_character(character, out);
                at += length;
                copied = at;
            }
            Some(_) => return Err((Fault::ControlCharacter, at)),
            None => return Err((Fault::UnexpectedEnd, at)),
        }
    }
}

/// How many bytes at the start of `text` stand for themselves.
pub(super) fn plain_run(text: &[u8]) -> usize {
    let is_special = |byte: &u8| *byte < 0x20 || *byte == b'"' || *byte == b'\\';
    // Folding a whole block, with no early exit, lets the compiler use vector instructions.
    let is_plain = |block: &&[u8; 16]| !block.iter().fold(false, |found, byte| found | is_special(byte));
    let skipped = 16 * text.as_chunks().0.iter().take_while(is_plain).count();
    text[skipped..].iter().position(is_special).map_or(text.len(), |offset| skipped + offset)
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn read_escape(text: &[u8]) -> Result<(char, usize), Fault> {
    match text.get(1).ok_or(Fault::UnexpectedEnd)? {
        b'/' => Ok(('/', 2)),
        b'u' => {
            let first = utf16_unit(text).ok_or(Fault::InvalidEscape)?;
            let units = [Some(first), utf16_unit(&text[6..])].into_iter().flatten();
            let character =
                char::decode_utf16(units).next().and_then(Result::ok).ok_or(Fault::LoneSurrogate)?;
            Ok((character, 6 * character.len_utf16()))
        }
        letter => {
            let escape = SHORT_ESCAPES.iter().find(|(_, short)| short == letter);
            escape.map(|(byte, _)| (char::from(*byte), 2)).ok_or(Fault::InvalidEscape)
        }
    }
}

fn utf16_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    let value =
        digits.iter().try_fold(0, |value, digit| Some(value << 4 | char::from(*digit).to_digit(16)?))?;
    value.try_into().ok()
}

pub(super) fn write_character(character: char, out: &mut Vec<u8>) {
    match SHORT_ESCAPES.iter().find(|(byte, _)| char::from(*byte) == character) {
        Some((_, letter)) => out.extend_from_slice(&[b'\\', *letter]),
        None if character < ' ' => {
            out.extend_from_slice(format!("\\u{:04x}", u32::from(character)).as_bytes())
        }
        None => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
    }
}

/// Compares two canonical keys, given without their quotes.
pub(super) fn utf16_order(a: &[u8], b: &[u8]) -> Ordering {
    utf16_ranks(a).cmp(utf16_ranks(b))
}

/// A key's UTF-8 bytes, changed so that they sort as its UTF-16 units do.
fn utf16_ranks(mut key: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let (rank, length) = match *key.first()? {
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
