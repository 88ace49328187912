//! Canonical text in the making: members are written as they come, and put in order afterwards.

use std::{mem, ops::Range};

use super::{Fault, scan, string};

/// An object up to this size is sorted where it stands. A larger one waits until the text is handed over,
/// or its bytes would move again for each object around it.
const SORTED_IN_PLACE: usize = 4096;

pub(super) struct Draft {
    pub bytes: Vec<u8>,
    /// The members written so far of every object that is still open, outermost first.
    members: Vec<Member>,
    unsorted: Vec<Unsorted>,
    scratch: Vec<u8>,
}

/// Where one `"key":value` lies. It is small, since there may be one for every few bytes.
#[derive(Clone, Copy)]
struct Member {
    start: u32,
    end: u32,
}

impl Member {
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A large object, and the order that its members should have.
struct Unsorted {
    object: Range<usize>,
    members: Vec<Member>,
}

/// Where an object starts, in the bytes and among the members.
pub(super) struct Opening {
    start: usize,
    first_member: usize,
}

impl Draft {
    /// Room for a text of about `size` bytes. Room that is never used costs less than growing does.
    pub fn new(size: usize) -> Self {
        let (bytes, members) = (Vec::with_capacity(size + scan::SHORT_RUN), Vec::with_capacity(size / 8));
        Self { bytes, members, unsorted: Vec::new(), scratch: Vec::new() }
    }

    pub fn open_object(&self) -> Opening {
        Opening { start: self.bytes.len(), first_member: self.members.len() }
    }

    /// Notes that all from `start` on is one member.
    #[inline]
    pub fn end_member(&mut self, start: usize) -> Result<(), Fault> {
        let narrow = |offset| u32::try_from(offset).or(Err(Fault::TooLarge));
        self.members.push(Member { start: narrow(start)?, end: narrow(self.bytes.len())? });
        Ok(())
    }

    /// Orders the object just written, or returns where a key of it was written for the second time.
    pub fn close_object(&mut self, Opening { start, first_member }: Opening) -> Result<(), usize> {
        let (members, bytes) = (&mut self.members[first_member..], self.bytes.as_slice());
        let key = |member: &Member| &bytes[member.range().start + 1..];
        let order = |a: &Member, b: &Member| string::utf16_order(key(a), key(b));
        if !members.is_sorted_by(|a, b| order(a, b).is_lt()) {
            members.sort_unstable_by(|a, b| order(a, b).then(a.start.cmp(&b.start)));
            if let Some([_, repeat]) = members.array_windows().find(|[a, b]| order(a, b).is_eq()) {
                return Err(repeat.range().start);
            }
            if bytes.len() - start <= SORTED_IN_PLACE {
                self.rearrange(start, first_member);
            } else {
                let members = split_off(&mut self.members, first_member);
                self.unsorted.push(Unsorted { object: start..self.bytes.len(), members });
            }
        }
        self.members.truncate(first_member);
        Ok(())
    }

    fn rearrange(&mut self, start: usize, first_member: usize) {
        self.scratch.clear();
        self.scratch.reserve(SORTED_IN_PLACE + scan::SHORT_RUN);
        for member in &self.members[first_member..] {
            scan::append(&self.bytes, member.range(), &mut self.scratch);
            self.scratch.push(b',');
        }
        self.scratch.pop();
        self.bytes[start + 1..][..self.scratch.len()].copy_from_slice(&self.scratch);
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.unsorted.is_empty() {
            return self.bytes;
        }
        let mut text = Vec::with_capacity(self.bytes.len());
        self.drain(|piece| text.extend_from_slice(piece));
        text
    }

    /// Hands over all that is written, in order. No object may be open.
    pub fn drain(&mut self, mut write: impl FnMut(&[u8])) {
        self.unsorted.sort_unstable_by_key(|unsorted| unsorted.object.start);
        self.write_in_order(0..self.bytes.len(), &mut write);
        self.unsorted.clear();
        self.bytes.clear();
    }

    fn write_in_order(&self, mut range: Range<usize>, write: &mut impl FnMut(&[u8])) {
        while let Some(Unsorted { object, members }) = self.first_unsorted(&range) {
            write(&self.bytes[range.start..=object.start]);
            for (index, member) in members.iter().enumerate() {
                self.write_in_order(member.range(), write);
                write(if index + 1 < members.len() { b"," } else { b"}" });
            }
            range.start = object.end;
        }
        write(&self.bytes[range]);
    }

    fn first_unsorted(&self, within: &Range<usize>) -> Option<&Unsorted> {
        let index = self.unsorted.partition_point(|unsorted| unsorted.object.start < within.start);
        self.unsorted.get(index).filter(|unsorted| unsorted.object.start < within.end)
    }
}

/// [`Vec::split_off`], except that a huge object's members are never in memory twice.
fn split_off(members: &mut Vec<Member>, first: usize) -> Vec<Member> {
    if members.len() - first < first.max(1 << 16) {
        return members.drain(first..).collect();
    }
    let outer = members.drain(..first).collect();
    mem::replace(members, outer)
}
