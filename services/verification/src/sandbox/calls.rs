//! The WASI preview 1 calls that we serve, under their own names and with their own parameters.

use quittance_formats::Digest;

use super::abi::{Call, Errno, Fault, Guest, Stop, element};
use super::files::{Inode, Kind, Node};
use super::process::{Descriptor, OpenFile, Process};

const PROGRAM_NAME: &[u8] = b"verifier\0";
const CLOCK_TICK_NS: u64 = 1_000;

const CHARACTER_DEVICE: u64 = 2;
const DIRECTORY: u64 = 3;
const REGULAR_FILE: u64 = 4;

const OPEN_CREATE: u32 = 1;
const OPEN_DIRECTORY: u32 = 2;
const OPEN_EXCLUSIVE: u32 = 4;
const OPEN_TRUNCATE: u32 = 8;
const FLAG_APPEND: u32 = 1;
const RIGHT_TO_WRITE: u64 = 1 << 6;
const ALL_RIGHTS: u64 = (1 << 30) - 1;

/// Arguments, environment, time and randomness: the same in every run.
impl Process {
    pub fn args_sizes_get(&mut self, guest: &mut Guest, count: u32, size: u32) -> Call {
        guest.put_size(count, 1)?;
        guest.put_size(size, PROGRAM_NAME.len())
    }

    pub fn args_get(&mut self, guest: &mut Guest, pointers: u32, text: u32) -> Call {
        guest.put(pointers, &text.to_le_bytes())?;
        guest.put(text, PROGRAM_NAME)
    }

    pub fn environ_sizes_get(&mut self, guest: &mut Guest, count: u32, size: u32) -> Call {
        guest.put_size(count, 0)?;
        guest.put_size(size, 0)
    }

    pub fn environ_get(&mut self, _: &mut Guest, _pointers: u32, _text: u32) -> Call {
        Ok(())
    }

    pub fn clock_res_get(&mut self, guest: &mut Guest, _clock: u32, out: u32) -> Call {
        guest.put_words(out, [CLOCK_TICK_NS])
    }

    pub fn clock_time_get(&mut self, guest: &mut Guest, _clock: u32, _precision: u64, out: u32) -> Call {
        guest.put_words(out, [self.clock_ns])?;
        self.clock_ns = self.clock_ns.saturating_add(CLOCK_TICK_NS);
        Ok(())
    }

    /// Every event is ready at once; a sleep only moves the clock.
    pub fn poll_oneoff(&mut self, guest: &mut Guest, wanted: u32, events: u32, count: u32, out: u32) -> Call {
        let now = self.clock_ns;
        for index in 0..count {
            let [user_data, tag, _clock, timeout, _precision, flags] = guest.words(wanted, index)?;
            let (tag, absolute) = (tag & 0xff, flags & 1 == 1);
            if tag == 0 {
                let wakes = if absolute { timeout } else { now.saturating_add(timeout) };
                self.clock_ns = self.clock_ns.max(wakes);
            }
            guest.put_words(element(events, index, 32)?, [user_data, tag << 16, 0, 0])?;
        }
        guest.put_size(out, count as usize)
    }

    pub fn random_get(&mut self, guest: &mut Guest, buffer: u32, length: u32) -> Call {
        for block in guest.slice(buffer, length as usize)?.chunks_mut(32) {
            block.copy_from_slice(&Digest::of(self.random_blocks.to_le_bytes()).as_bytes()[..block.len()]);
            self.random_blocks += 1;
        }
        Ok(())
    }

    pub fn sched_yield(&mut self, _: &mut Guest) -> Call {
        Ok(())
    }

    pub fn proc_exit(&mut self, _: &mut Guest, code: i32) -> Call {
        Err(Fault::Stop(Stop::Exit(code)))
    }
}

/// Reading and writing.
impl Process {
    pub fn fd_read(&mut self, guest: &mut Guest, fd: u32, buffers: u32, count: u32, out: u32) -> Call {
        if let Descriptor::Stdin = self.descriptor(fd)? {
            return guest.put_size(out, 0);
        }
        let file = *self.file(fd)?;
        let read = self.read_at(guest, file, buffers, count)?;
        self.file(fd)?.position += read as u64;
        guest.put_size(out, read)
    }

    pub fn fd_pread(
        &mut self,
        guest: &mut Guest,
        fd: u32,
        buffers: u32,
        count: u32,
        at: u64,
        out: u32,
    ) -> Call {
        let file = OpenFile { position: at, ..*self.file(fd)? };
        let read = self.read_at(guest, file, buffers, count)?;
        guest.put_size(out, read)
    }

    pub fn fd_write(&mut self, guest: &mut Guest, fd: u32, buffers: u32, count: u32, out: u32) -> Call {
        let mut written = 0;
        for index in 0..count {
            let (address, length) = guest.buffer(buffers, index)?;
            if let Descriptor::Log = self.descriptor(fd)? {
                self.log.write(guest.slice(address, length)?, self.limits.log_bytes);
            } else {
                self.write(guest, fd, address, length)?;
            }
            written += length;
        }
        guest.put_size(out, written)
    }

    pub fn fd_seek(&mut self, guest: &mut Guest, fd: u32, offset: i64, whence: u32, out: u32) -> Call {
        let file = *self.file(fd)?;
        let origin = match whence {
            0 => 0,
            1 => file.position,
            2 => self.size(file.inode) as u64,
            _ => return Err(Errno::Invalid.into()),
        };
        let position = origin.checked_add_signed(offset).ok_or(Errno::Invalid)?;
        self.file(fd)?.position = position;
        guest.put_words(out, [position])
    }

    pub fn fd_tell(&mut self, guest: &mut Guest, fd: u32, out: u32) -> Call {
        self.fd_seek(guest, fd, 0, 1, out)
    }

    pub fn fd_sync(&mut self, _: &mut Guest, fd: u32) -> Call {
        Ok(self.descriptor(fd).map(drop)?)
    }

    pub fn fd_datasync(&mut self, guest: &mut Guest, fd: u32) -> Call {
        self.fd_sync(guest, fd)
    }

    fn read_at(&self, guest: &mut Guest, file: OpenFile, buffers: u32, count: u32) -> Call<usize> {
        let content = self.tree.node(file.inode).content()?;
        let rest = content.get(offset(file.position)..).unwrap_or_default();
        let mut read = 0;
        for index in 0..count {
            let (address, length) = guest.buffer(buffers, index)?;
            let length = length.min(rest.len() - read);
            guest.put(address, &rest[read..read + length])?;
            read += length;
        }
        Ok(read)
    }

    fn write(&mut self, guest: &mut Guest, fd: u32, address: u32, length: usize) -> Call {
        let file = *self.file(fd)?;
        if !file.writable {
            return Err(Errno::BadDescriptor.into());
        }
        let size = self.size(file.inode);
        let start = if file.append { size } else { offset(file.position) };
        let end = start.saturating_add(length);
        let bytes = guest.slice(address, length)?;
        self.tree.resize(file.inode, size.max(end))?[start..end].copy_from_slice(bytes);
        self.file(fd)?.position = end as u64;
        guest.spend(start.saturating_sub(size) as u64) // The gap that was filled with zeros.
    }
}

/// Descriptors and directories.
impl Process {
    #[expect(clippy::too_many_arguments, reason = "WASI fixes the signature")]
    pub fn path_open(
        &mut self,
        guest: &mut Guest,
        fd: u32,
        _lookup: u32,
        path: u32,
        path_length: u32,
        how: u32,
        rights: u64,
        _inherited_rights: u64,
        flags: u32,
        out: u32,
    ) -> Call {
        let (start, path) = (self.inode(fd)?, guest.path(path, path_length)?);
        let inode = match self.tree.find(start, path) {
            Ok(_) if how & OPEN_EXCLUSIVE != 0 => return Err(Errno::Exists.into()),
            Err(Errno::NotFound) if how & OPEN_CREATE != 0 => self.tree.create(start, path, Kind::File)?,
            found => found?,
        };
        if how & OPEN_DIRECTORY != 0 {
            self.tree.directory(inode)?;
        }
        let writable = rights & RIGHT_TO_WRITE != 0;
        if writable && matches!(self.tree.node(inode), Node::Input(_)) {
            return Err(Errno::ReadOnly.into());
        }
        if how & OPEN_TRUNCATE != 0 {
            self.tree.resize(inode, 0)?;
        }
        let fd = self.open(OpenFile { inode, position: 0, writable, append: flags & FLAG_APPEND != 0 })?;
        guest.put_size(out, fd)
    }

    pub fn path_create_directory(&mut self, guest: &mut Guest, fd: u32, path: u32, length: u32) -> Call {
        let start = self.inode(fd)?;
        self.tree.create(start, guest.path(path, length)?, Kind::Directory).map(drop)
    }

    pub fn path_filestat_get(
        &mut self,
        guest: &mut Guest,
        fd: u32,
        _lookup: u32,
        path: u32,
        length: u32,
        out: u32,
    ) -> Call {
        let start = self.inode(fd)?;
        let inode = self.tree.find(start, guest.path(path, length)?)?;
        guest.put_words(out, self.stat(inode))
    }

    pub fn fd_filestat_get(&mut self, guest: &mut Guest, fd: u32, out: u32) -> Call {
        self.descriptor(fd)?;
        let stat = self.inode(fd).map_or([0, 0, CHARACTER_DEVICE, 1, 0, 0, 0, 0], |inode| self.stat(inode));
        guest.put_words(out, stat)
    }

    pub fn fd_fdstat_get(&mut self, guest: &mut Guest, fd: u32, out: u32) -> Call {
        let append = matches!(self.descriptor(fd)?, Descriptor::Open(OpenFile { append: true, .. }));
        let file_type = self.inode(fd).map_or(CHARACTER_DEVICE, |inode| self.file_type(inode));
        guest.put_words(out, [file_type | u64::from(append) << 16, ALL_RIGHTS, ALL_RIGHTS])
    }

    pub fn fd_fdstat_set_flags(&mut self, _: &mut Guest, fd: u32, flags: u32) -> Call {
        self.file(fd)?.append = flags & FLAG_APPEND != 0;
        Ok(())
    }

    pub fn fd_close(&mut self, _: &mut Guest, fd: u32) -> Call {
        *self.slot(fd)? = None;
        Ok(())
    }

    pub fn fd_prestat_get(&mut self, guest: &mut Guest, fd: u32, out: u32) -> Call {
        guest.put_words(out, [(self.preopened_as(fd)?.len() as u64) << 32])
    }

    pub fn fd_prestat_dir_name(&mut self, guest: &mut Guest, fd: u32, out: u32, room: u32) -> Call {
        let name = self.preopened_as(fd)?;
        if name.len() > room as usize {
            return Err(Errno::NameTooLong.into());
        }
        guest.put(out, name.as_bytes())
    }

    /// Lists entries in name order. A full buffer, its last entry cut short, means that more follow.
    pub fn fd_readdir(
        &mut self,
        guest: &mut Guest,
        fd: u32,
        buffer: u32,
        room: u32,
        from: u64,
        out: u32,
    ) -> Call {
        let inode = self.inode(fd)?;
        let entries = &self.tree.directory(inode)?.entries;
        let mut listing = Vec::new();
        for ((name, &inode), next) in entries.iter().zip(1..).skip(offset(from)) {
            if listing.len() >= room as usize {
                break;
            }
            let header = [next, inode_number(inode), name.len() as u64 | self.file_type(inode) << 32];
            listing.extend(header.map(u64::to_le_bytes).as_flattened());
            listing.extend(name.as_bytes());
        }
        listing.truncate(room as usize);
        guest.put(buffer, &listing)?;
        guest.put_size(out, listing.len())
    }

    fn preopened_as(&mut self, fd: u32) -> Result<&'static str, Errno> {
        match self.descriptor(fd)? {
            Descriptor::Preopened(_, name) => Ok(name),
            _ => Err(Errno::BadDescriptor),
        }
    }

    fn file_type(&self, inode: Inode) -> u64 {
        if self.tree.directory(inode).is_ok() { DIRECTORY } else { REGULAR_FILE }
    }

    fn size(&self, inode: Inode) -> usize {
        self.tree.node(inode).content().map_or(0, <[u8]>::len)
    }

    /// Device, inode, type, links, size and three times.
    fn stat(&self, inode: Inode) -> [u64; 8] {
        [0, inode_number(inode), self.file_type(inode), 1, self.size(inode) as u64, 0, 0, 0]
    }
}

/// C libraries take 0 for "unknown".
fn inode_number(inode: Inode) -> u64 {
    inode as u64 + 1
}

fn offset(position: u64) -> usize {
    usize::try_from(position).unwrap_or(usize::MAX)
}
