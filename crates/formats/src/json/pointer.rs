//! JSON Pointers (RFC 6901), and edits by pointer that keep text canonical.

use std::{fmt, ops::Range, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Canonical, scan, string};

/// A pointer to something inside a value; never to the whole of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer(String);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("must be a JSON Pointer such as /meta/time, with `~0` for `~` and `~1` for `/` inside a key")]
pub struct PointerError;

impl TryFrom<String> for Pointer {
    type Error = PointerError;

    fn try_from(text: String) -> Result<Self, PointerError> {
        let escapes_are_whole = text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
        if text.starts_with('/') && escapes_are_whole { Ok(Self(text)) } else { Err(PointerError) }
    }
}

impl FromStr for Pointer {
    type Err = PointerError;

    fn from_str(text: &str) -> Result<Self, PointerError> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where a value lies, and where its array item or object member starts.
struct Place {
    item_start: usize,
    value: Range<usize>,
}

impl Canonical {
    /// The value at `pointer`, if there is one.
    pub fn get(&self, pointer: &Pointer) -> Option<Self> {
        self.find(pointer).map(|place| Self(self.0.slice(place.value)))
    }

    /// This value without the member or item at `pointer`; unchanged if there is none.
    pub fn remove(self, pointer: &Pointer) -> Self {
        let Some(Place { item_start, value }) = self.find(pointer) else { return self };
        let with_its_comma = match (self.0[item_start - 1], self.0.get(value.end)) {
            (b',', _) => item_start - 1..value.end,
            (_, Some(b',')) => item_start..value.end + 1,
            _ => item_start..value.end,
        };
        self.splice(with_its_comma, b"")
    }

    /// This value with `replacement` at `pointer`; unchanged if there is nothing to replace.
    pub fn replace(self, pointer: &Pointer, replacement: &Self) -> Self {
        match self.find(pointer) {
            Some(place) => self.splice(place.value, replacement.as_bytes()),
            None => self,
        }
    }

    fn splice(&self, range: Range<usize>, insert: &[u8]) -> Self {
        Self([&self.0[..range.start], insert, &self.0[range.end..]].concat().into())
    }

    fn find(&self, pointer: &Pointer) -> Option<Place> {
        let whole = Place { item_start: 0, value: 0..self.size() };
        pointer.0.split('/').skip(1).try_fold(whole, |parent, token| child(&self.0, parent.value, token))
    }
}

fn child(text: &[u8], parent: Range<usize>, token: &str) -> Option<Place> {
    match text.get(parent.start)? {
        b'[' => {
            let index = token.parse::<usize>().ok().filter(|index| index.to_string() == token)?;
            items(text, parent).nth(index).map(|item| Place { item_start: item.start, value: item })
        }
        b'{' => {
            let mut key = vec![b'"'];
            let name = token.replace("~1", "/").replace("~0", "~");
            name.chars().for_each(|character| string::write_character(character, &mut key));
            key.extend_from_slice(b"\":");
            let member = items(text, parent).find(|member| text[member.clone()].starts_with(&key))?;
            Some(Place { item_start: member.start, value: member.start + key.len()..member.end })
        }
        _ => None,
    }
}

/// The items of an array or the members of an object.
fn items(text: &[u8], parent: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let (mut at, close) = (parent.start + 1, parent.end - 1);
    std::iter::from_fn(move || {
        let (start, mut depth) = (at, 0_usize);
        while at < close && (depth > 0 || text[at] != b',') {
            match text[at] {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.checked_sub(1)?,
                b'"' => at = closing_quote(text, at)?,
                _ => {}
            }
            at += 1;
        }
        let item = start..at;
        at += 1;
        (start < close).then_some(item)
    })
}

fn closing_quote(text: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += scan::plain_run(text.get(at..)?);
        if *text.get(at)? == b'"' {
            return Some(at);
        }
        at += 2;
    }
}
