//! Rewrites JSON text as canonical text in one pass, without building a tree.

use super::{Fault, JsonError, Misread, draft::Draft, expected, number, string};

pub(super) const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) fn canonicalize(text: &[u8], max_depth: usize) -> Result<Vec<u8>, JsonError> {
    let text = text.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(text);
    let read = || {
        let text =
            simdutf8::compat::from_utf8(text).map_err(|error| (Fault::InvalidUtf8, error.valid_up_to()))?;
        let parser = || Parser::new(text, text.len(), max_depth);
        match parser().document() {
            // Members do not remember where they were read, so a second reading finds the place.
            Err((Fault::DuplicateKey, written_at)) => {
                Parser { duplicate: Some(written_at), ..parser() }.document()
            }
            outcome => outcome,
        }
    };
    read().map(Draft::finish).map_err(|misread| JsonError::locate(text, misread))
}

/// Where text comes from: all at once, or a part at a time.
pub(super) trait Source {
    /// The text in view.
    fn text(&self) -> &str;

    /// If little is left after `at`, brings more into view, moves `at` to match, and says so.
    fn top_up(&mut self, _at: &mut usize) -> bool {
        false
    }

    /// May drain `settled`, whose order nothing later can change.
    fn offer(&mut self, _settled: &mut Draft) {}
}

impl Source for &str {
    fn text(&self) -> &str {
        self
    }
}

pub(super) struct Parser<S> {
    source: S,
    at: usize,
    out: Draft,
    open_objects: usize,
    max_depth: usize,
    /// Where in the output an earlier reading found a duplicate key. That reading's fault gives this offset.
    duplicate: Option<usize>,
}

impl<S: Source> Parser<S> {
    pub fn new(source: S, size: usize, max_depth: usize) -> Self {
        Self { source, at: 0, out: Draft::new(size), open_objects: 0, max_depth, duplicate: None }
    }

    pub fn document(mut self) -> Result<Draft, Misread> {
        self.value(0)?;
        match self.peek() {
            None => Ok(self.out),
            Some(_) => Err(self.expected("nothing after the value")),
        }
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<(), Misread> {
        match self.peek() {
            Some(b'"') => self.string()?,
            Some(b'-' | b'0'..=b'9') => {
                self.at = number::rewrite(self.source.text(), self.at, &mut self.out.bytes)?
            }
            Some(b'{' | b'[') if depth == self.max_depth => return Err((Fault::TooDeep(depth), self.at)),
            Some(b'{') => self.object(depth + 1)?,
            Some(b'[') => self.array(depth + 1)?,
            _ => self.literal()?,
        }
        Ok(())
    }

    fn literal(&mut self) -> Result<(), Misread> {
        let is_literal = self.accept_word(b"true") || self.accept_word(b"false") || self.accept_word(b"null");
        is_literal.ok_or_else(|| self.expected("a JSON value"))
    }

    #[inline]
    fn string(&mut self) -> Result<(), Misread> {
        self.copy(b"\"");
        loop {
            match string::rewrite(self.source.text().as_bytes(), self.at, &mut self.out.bytes) {
                Ok(end) => {
                    self.at = end;
                    return Ok(());
                }
                Err((fault, at)) => {
                    self.at = at;
                    if !self.source.top_up(&mut self.at) {
                        return Err((fault, at));
                    }
                    self.offer();
                }
            }
        }
    }

    fn array(&mut self, depth: usize) -> Result<(), Misread> {
        self.sequence(*b"[]", "`,` or `]`", |parser| {
            parser.offer();
            parser.value(depth)
        })
    }

    fn object(&mut self, depth: usize) -> Result<(), Misread> {
        let opening = self.out.open_object();
        self.open_objects += 1;
        self.sequence(*b"{}", "`,` or `}`", |parser| parser.member(depth))?;
        self.open_objects -= 1;
        self.out.close_object(opening).map_err(|written_at| (Fault::DuplicateKey, written_at))
    }

    /// Items between commas, inside brackets.
    #[inline]
    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        delimiters: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<(), Misread>,
    ) -> Result<(), Misread> {
        self.copy(&[open]);
        if self.accept(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.accept(b',') {
                return self.accept(close).ok_or_else(|| self.expected(delimiters));
            }
        }
    }

    #[inline]
    fn member(&mut self, depth: usize) -> Result<(), Misread> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let start = self.out.bytes.len();
        if self.duplicate == Some(start) {
            return Err((Fault::DuplicateKey, self.at));
        }
        self.string()?;
        if !self.accept(b':') {
            return Err(self.expected("`:`"));
        }
        self.value(depth)?;
        self.out.end_member(start).map_err(|fault| (fault, self.at))
    }

    #[inline]
    fn offer(&mut self) {
        if self.open_objects == 0 {
            self.source.offer(&mut self.out);
        }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.source.top_up(&mut self.at);
            match *self.source.text().as_bytes().get(self.at)? {
                next @ b'!'.. => return Some(next),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                next => return Some(next),
            }
        }
    }

    /// Copies `punctuation` if it comes next.
    #[inline(always)]
    fn accept(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == Some(punctuation);
        if found {
            self.copy(&[punctuation]);
        }
        found
    }

    fn accept_word<const N: usize>(&mut self, word: &[u8; N]) -> bool {
        let found = self.source.text().as_bytes()[self.at..].starts_with(word);
        if found {
            self.copy(word);
        }
        found
    }

    #[inline(always)]
    fn copy<const N: usize>(&mut self, next: &[u8; N]) {
        self.out.bytes.extend_from_slice(next);
        self.at += N;
    }

    fn expected(&self, what: &'static str) -> Misread {
        expected(what, self.source.text().as_bytes(), self.at)
    }
}
