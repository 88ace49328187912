//! Recognises decimals that are canonical already, as most are, so that they need no trip through a double.

use super::scan;

/// As many as always fit in a `u64`.
const MOST_DIGITS: usize = 19;

const POWERS_OF_FIVE: [u64; MOST_DIGITS + 1] = {
    let (mut powers, mut index) = ([1; _], 1);
    while index <= MOST_DIGITS {
        powers[index] = 5 * powers[index - 1];
        index += 1;
    }
    powers
};

/// Whether these are surely the digits that ECMAScript writes for their double. `false` proves nothing.
///
/// `whole` has no zero at its start, and `fraction` none at its end.
#[inline]
pub(super) fn is_canonical(whole: &[u8], fraction: &[u8]) -> bool {
    let (count, needs_exponent) =
        (whole.len() + fraction.len(), whole.is_empty() && fraction.starts_with(b"000000"));
    let always_survives = count <= f64::DIGITS as usize;
    !needs_exponent
        && (always_survives || count <= MOST_DIGITS && !fraction.is_empty() && is_shortest(whole, fraction))
}

/// Whether no decimal with fewer digits has the same double, and none with as many is nearer to it.
fn is_shortest(whole: &[u8], fraction: &[u8]) -> bool {
    let digits = scan::push_digits(scan::push_digits(0, whole), fraction);
    // The value is `digits / gap` times a power of two. Scale it so that the quotient has a double's 53 bits:
    // then the doubles are the multiples of `gap`, and the last digit counts in steps of `step`.
    let gap = POWERS_OF_FIVE[fraction.len()];
    let is_lower = digits << digits.leading_zeros() < gap << gap.leading_zeros();
    let Some(scale) = (52 + u32::from(is_lower) + digits.leading_zeros()).checked_sub(gap.leading_zeros())
    else {
        return false;
    };
    let (value, step, gap) = (i128::from(digits) << scale, 1_i128 << scale, i128::from(gap));

    let significand = ((value + gap / 2).cast_unsigned() / gap.cast_unsigned()).cast_signed();
    let double = significand * gap;
    let shorter_below = value - i128::from(digits % 10) * step;
    let shorter_above = shorter_below + 10 * step;
    // From 2^53 on, the gap is twice as wide.
    significand < 1 << 53
        && 2 * (double - value).abs() < step
        && 2 * (double - shorter_below).min(shorter_above - double) > gap
}
