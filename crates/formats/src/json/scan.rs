//! Finds, reads and copies runs of bytes, several bytes at a time.

use std::ops::Range;

/// How far past the end of a short run [`append`] may write.
pub(super) const SHORT_RUN: usize = 32;

/// How many bytes at the start of `text` stand for themselves in a string.
#[inline]
pub(super) fn plain_run(text: &[u8]) -> usize {
    match text.first_chunk::<SHORT_RUN>().map(|head| run(head, special_bytes)) {
        Some(length @ ..SHORT_RUN) => length,
        _ => long_plain_run(text),
    }
}

fn long_plain_run(text: &[u8]) -> usize {
    // Flipping one bit puts the quote next to the control characters.
    let special = |byte: u8| u8::from(byte ^ 2 <= 0x20) | u8::from(byte == b'\\');
    // Folding a whole block, with no early exit, lets the compiler use vector instructions.
    let is_plain = |block: &&[u8; 32]| block.iter().fold(0, |found, byte| found | special(*byte)) == 0;
    let skipped = 32 * text.as_chunks().0.iter().take_while(is_plain).count();
    skipped + run(&text[skipped..], special_bytes)
}

#[inline]
pub(super) fn digit_run(text: &[u8]) -> usize {
    run(text, |word| !below(word ^ each(b'0'), 10))
}

/// `value` with `digits` written after it, which must leave it within 64 bits.
#[inline]
pub(super) fn push_digits(value: u64, digits: &[u8]) -> u64 {
    let (words, tail) = digits.as_chunks();
    let value = words.iter().fold(value, |value, word| {
        // Neighbours join: eight digits, then four pairs, then two fours.
        let ones = u64::from_le_bytes(*word) ^ each(b'0');
        let pairs = (10 * ones + (ones >> 8)) & 0x00FF_00FF_00FF_00FF;
        let fours = (100 * pairs + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
        100_000_000 * value + 10_000 * (fours & 0xFFFF) + (fours >> 32)
    });
    tail.iter().fold(value, |value, digit| 10 * value + u64::from(digit - b'0'))
}

/// Appends `text[range]`. A copy of a fixed size, cut back afterwards, is quicker than one of any size.
#[inline]
pub(super) fn append(text: &[u8], range: Range<usize>, out: &mut Vec<u8>) {
    match text[range.start..].first_chunk::<SHORT_RUN>() {
        Some(block) if range.end - range.start <= SHORT_RUN => {
            let length = out.len() + (range.end - range.start);
            out.extend_from_slice(block);
            out.truncate(length);
        }
        _ => out.extend_from_slice(&text[range]),
    }
}

/// How many bytes come before the first whose top bit `mark` sets. It must mark a zero byte.
#[inline]
fn run(text: &[u8], mark: impl Fn(u64) -> u64) -> usize {
    let unmarked = |word| (mark(u64::from_le_bytes(word)) & each(0x80)).trailing_zeros() as usize / 8;
    let (words, tail) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        if let length @ ..8 = unmarked(*word) {
            return 8 * index + length;
        }
    }
    let mut last = [0; 8];
    last[..tail.len()].copy_from_slice(tail);
    8 * words.len() + unmarked(last)
}

fn special_bytes(word: u64) -> u64 {
    below(word, 0x20) | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1)
}

/// Sets the top bit of just those bytes that are less than `limit`, which is at most 0x80.
fn below(word: u64, limit: u8) -> u64 {
    !((word | each(0x80)).wrapping_sub(each(limit)) | word)
}

const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}
