//! How WASI calls reach a guest's memory, and how they fail.

use crate::domain::execution::Limit;

/// The WASI error numbers that we answer with.
#[derive(Clone, Copy, Debug)]
pub enum Errno {
    BadDescriptor = 8,
    Exists = 20,
    BadAddress = 21,
    Invalid = 28,
    IsDirectory = 31,
    NameTooLong = 37,
    NotFound = 44,
    NotImplemented = 52,
    NotDirectory = 54,
    NotPermitted = 63,
    ReadOnly = 69,
    NotSeekable = 70,
}

/// Ends the guest, which gets no chance to react.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Stop {
    #[error("exit {0}")]
    Exit(i32),
    /// Never an error number: a guest might report a failed `malloc` or `write` as a refutation.
    #[error("a limit was reached")]
    Limit(Limit),
}

pub enum Fault {
    Errno(Errno),
    Stop(Stop),
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<Limit> for Fault {
    fn from(limit: Limit) -> Self {
        Self::Stop(Stop::Limit(limit))
    }
}

pub type Call<T = ()> = Result<T, Fault>;

/// A guest's memory for the length of one call. Every byte touched costs one unit of fuel, paid
/// first, so the work of a call is bounded however its arguments are chosen.
pub struct Guest<'a> {
    pub memory: &'a mut [u8],
    pub fuel: u64,
}

impl Guest<'_> {
    pub fn spend(&mut self, fuel: u64) -> Call {
        self.fuel = self.fuel.checked_sub(fuel).ok_or(Limit::Fuel)?;
        Ok(())
    }

    pub fn slice(&mut self, address: u32, length: usize) -> Call<&mut [u8]> {
        let range = address as usize..(address as usize).saturating_add(length);
        if range.end > self.memory.len() {
            return Err(Errno::BadAddress.into());
        }
        self.spend(length as u64)?;
        Ok(&mut self.memory[range])
    }

    pub fn path(&mut self, address: u32, length: u32) -> Call<&str> {
        Ok(str::from_utf8(self.slice(address, length as usize)?).map_err(|_| Errno::Invalid)?)
    }

    /// Element `index` of an array of `WORDS`-word structures.
    pub fn words<const WORDS: usize>(&mut self, array: u32, index: u32) -> Call<[u64; WORDS]> {
        let (words, _) = self.slice(element(array, index, WORDS * 8)?, WORDS * 8)?.as_chunks();
        Ok(std::array::from_fn(|word| u64::from_le_bytes(words[word])))
    }

    /// The address and length in element `index` of an array of `iovec`.
    pub fn buffer(&mut self, array: u32, index: u32) -> Call<(u32, usize)> {
        let (halves, _) = self.slice(element(array, index, 8)?, 8)?.as_chunks();
        Ok((u32::from_le_bytes(halves[0]), u32::from_le_bytes(halves[1]) as usize))
    }

    pub fn put(&mut self, address: u32, bytes: &[u8]) -> Call {
        self.slice(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn put_size(&mut self, address: u32, size: usize) -> Call {
        self.put(address, &u32::try_from(size).map_err(|_| Errno::Invalid)?.to_le_bytes())
    }

    /// Every WASI structure is a row of little-endian 64-bit words, once its small fields are packed.
    pub fn put_words<const WORDS: usize>(&mut self, address: u32, words: [u64; WORDS]) -> Call {
        self.put(address, words.map(u64::to_le_bytes).as_flattened())
    }
}

pub fn element(array: u32, index: u32, size: usize) -> Result<u32, Errno> {
    u32::try_from(u64::from(array) + u64::from(index) * size as u64).map_err(|_| Errno::BadAddress)
}
