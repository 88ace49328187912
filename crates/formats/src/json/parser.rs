//! Rewrites JSON text as canonical text in one pass, without building a tree.

use std::ops::Range;

use super::{Fault, JsonError, Misread, expected, number, string};

pub(super) fn canonicalize(text: &[u8], max_depth: usize) -> Result<Vec<u8>, JsonError> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let read = || {
        let text = str::from_utf8(text).map_err(|error| (Fault::InvalidUtf8, error.valid_up_to()))?;
        let out = Vec::with_capacity(text.len());
        Parser { text, at: 0, out, members: Vec::new(), scratch: Vec::new(), max_depth }.document()
    };
    read().map_err(|misread| JsonError::locate(text, misread))
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    out: Vec<u8>,
    /// The members written so far of every object that is still open, outermost first.
    members: Vec<Member>,
    scratch: Vec<u8>,
    max_depth: usize,
}

/// One `"key":value` in the output.
struct Member {
    written: Range<usize>,
    key_end: usize,
    read_at: usize,
}

impl Member {
    fn key<'a>(&self, out: &'a [u8]) -> &'a [u8] {
        &out[self.written.start + 1..self.key_end - 1]
    }
}

impl Parser<'_> {
    fn document(mut self) -> Result<Vec<u8>, Misread> {
        self.value(0)?;
        match self.peek() {
            None => Ok(self.out),
            Some(_) => Err(self.expected("nothing after the value")),
        }
    }

    fn value(&mut self, depth: usize) -> Result<(), Misread> {
        match self.peek() {
            Some(b'{' | b'[') if depth == self.max_depth => return Err((Fault::TooDeep(depth), self.at)),
            Some(b'{') => self.object(depth + 1)?,
            Some(b'[') => self.sequence(b']', "`,` or `]`", |parser| parser.value(depth + 1))?,
            Some(b'"') => self.at = string::rewrite(self.text.as_bytes(), self.at, &mut self.out)?,
            Some(b'-' | b'0'..=b'9') => self.at = number::rewrite(self.text, self.at, &mut self.out)?,
            _ => self.literal()?,
        }
        Ok(())
    }

    fn literal(&mut self) -> Result<(), Misread> {
        let rest = &self.text.as_bytes()[self.at..];
        let word = [b"true".as_slice(), b"false", b"null"].into_iter().find(|word| rest.starts_with(word));
        let word = word.ok_or_else(|| self.expected("a JSON value"))?;
        self.out.extend_from_slice(word);
        self.at += word.len();
        Ok(())
    }

    /// An opening bracket, items between commas, and `close`.
    fn sequence(
        &mut self,
        close: u8,
        delimiters: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<(), Misread>,
    ) -> Result<(), Misread> {
        self.out.push(self.text.as_bytes()[self.at]);
        self.at += 1;
        if self.accept(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.accept(b',') {
                return if self.accept(close) { Ok(()) } else { Err(self.expected(delimiters)) };
            }
        }
    }

    fn object(&mut self, depth: usize) -> Result<(), Misread> {
        let first = self.members.len();
        self.sequence(b'}', "`,` or `}`", |parser| parser.member(depth))?;
        self.sort_members(first)?;
        self.members.truncate(first);
        Ok(())
    }

    fn member(&mut self, depth: usize) -> Result<(), Misread> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let (read_at, start) = (self.at, self.out.len());
        self.at = string::rewrite(self.text.as_bytes(), self.at, &mut self.out)?;
        let key_end = self.out.len();
        if !self.accept(b':') {
            return Err(self.expected("`:`"));
        }
        self.value(depth)?;
        self.members.push(Member { written: start..self.out.len(), key_end, read_at });
        Ok(())
    }

    /// Puts the members of the object just closed in order, where they stand.
    fn sort_members(&mut self, first: usize) -> Result<(), Misread> {
        let (members, out) = (&mut self.members[first..], &mut self.out);
        let order = |a: &Member, b: &Member| string::utf16_order(a.key(out), b.key(out));
        if members.is_sorted_by(|a, b| order(a, b).is_lt()) {
            return Ok(());
        }
        let start = members[0].written.start;
        members.sort_unstable_by(order);
        if let Some([a, b]) = members.array_windows().find(|[a, b]| a.key(out) == b.key(out)) {
            return Err((Fault::DuplicateKey, a.read_at.max(b.read_at)));
        }
        self.scratch.clear();
        for member in members {
            self.scratch.extend_from_slice(&out[member.written.clone()]);
            self.scratch.push(b',');
        }
        self.scratch.pop();
        out[start..][..self.scratch.len()].copy_from_slice(&self.scratch);
        Ok(())
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\t' | b'\n' | b'\r') => self.at += 1,
                next => return next.copied(),
            }
        }
    }

    /// Copies `punctuation` if it comes next.
    fn accept(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == Some(punctuation);
        if found {
            self.out.push(punctuation);
            self.at += 1;
        }
        found
    }

    fn expected(&self, what: &'static str) -> Misread {
        expected(what, self.text.as_bytes(), self.at)
    }
}
