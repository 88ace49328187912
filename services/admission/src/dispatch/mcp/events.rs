//! Server-sent events. They are read as bytes, since a chunk may end anywhere, even inside a character.

use std::mem::take;

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    /// The `data` lines of the event so far, each with a line feed.
    data: Vec<u8>,
    /// Whether the event has a type other than `message`.
    is_foreign: bool,
    is_past_first_line: bool,
    ended_with_carriage_return: bool,
}

impl Events {
    /// Returns the data of each message that `chunk` completes. Blank ones are left out.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut messages = Vec::new();
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let completes_crlf = self.ended_with_carriage_return && piece == b"\n";
            self.ended_with_carriage_return = piece.ends_with(b"\r");
            match piece {
                _ if completes_crlf => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(text);
                    messages.extend(self.end_line());
                }
                text => self.line.extend_from_slice(text),
            }
        }
        messages
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        let whole = take(&mut self.line);
        let unmarked = whole.strip_prefix("\u{feff}".as_bytes()).filter(|_| !self.is_past_first_line);
        let line = unmarked.unwrap_or(&whole);
        self.is_past_first_line = true;
        if line.is_empty() {
            let (data, is_foreign) = (take(&mut self.data), take(&mut self.is_foreign));
            return (!is_foreign && !data.trim_ascii().is_empty()).then_some(data);
        }
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (field, value) = (parts.next()?, parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => {
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.is_foreign = !matches!(value, b"" | b"message"),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::Events;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn messages_survive_any_line_ending_and_any_cut(
            messages in vec(vec("[a-z:é\u{2028}][a-z: é\u{2028}]{0,8}", 1..4), 0..4),
            ending in select(vec!["\n", "\r", "\r\n"]),
            chunk_bytes in 1..40_usize,
        ) {
            let mut stream = String::from("\u{feff}event: ping\ndata: foreign\n\n: comment\nid: 1\ndata:\n\n");
            for lines in &messages {
                stream.extend(lines.iter().map(|line| format!("data: {line}\n")));
                stream.push('\n');
            }
            let stream = (stream + "data: unfinished\n").replace('\n', ending);

            let mut events = Events::default();
            let read: Vec<_> = stream.as_bytes().chunks(chunk_bytes).flat_map(|it| events.feed(it)).collect();
            let sent: Vec<_> = messages.iter().map(|lines| (lines.join("\n") + "\n").into_bytes()).collect();
            prop_assert_eq!(read, sent);
        }
    }
}
