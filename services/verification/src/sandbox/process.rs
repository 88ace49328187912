//! Everything that one running verifier owns outside its memory.

use std::time::{Duration, Instant};

use wasmtime::ResourceLimiter;

use super::abi::{Call, Errno, Stop};
use super::files::{INPUT, Inode, OUTPUT, Tree};
use crate::domain::execution::{Ending, Execution, Files, Limit, Limits, Log, MAX_OPEN_FILES};

const MAX_TABLES: usize = 4;
const MAX_TABLE_ELEMENTS: usize = 100_000;

#[derive(Clone, Copy)]
pub enum Descriptor {
    /// Always empty.
    Stdin,
    /// Stdout or stderr.
    Log,
    Preopened(Inode, &'static str),
    Open(OpenFile),
}

#[derive(Clone, Copy)]
pub struct OpenFile {
    pub inode: Inode,
    pub position: u64,
    pub writable: bool,
    pub append: bool,
}

pub struct Process {
    pub tree: Tree,
    pub log: Log,
    /// Moves only when read or slept on.
    pub clock_ns: u64,
    /// How many blocks of the fixed random stream have been read.
    pub random_blocks: u64,
    pub limits: Limits,
    pub deadline: Instant,
    descriptors: Vec<Option<Descriptor>>,
}

impl Process {
    pub fn new(input: &Files, limits: Limits, deadline: Instant) -> Self {
        let descriptors = [
            Descriptor::Stdin,
            Descriptor::Log,
            Descriptor::Log,
            Descriptor::Preopened(INPUT, "/input"),
            Descriptor::Preopened(OUTPUT, "/output"),
        ];
        Self {
            tree: Tree::new(input, limits.output_bytes),
            log: Log::default(),
            clock_ns: 0,
            random_blocks: 0,
            limits,
            deadline,
            descriptors: descriptors.map(Some).into(),
        }
    }

    pub fn into_execution(self, ending: Ending, duration: Duration) -> Execution {
        let (result_json, evidence) = self.tree.into_output();
        Execution { ending, duration, result_json, evidence, log: self.log }
    }

    pub fn slot(&mut self, fd: u32) -> Result<&mut Option<Descriptor>, Errno> {
        self.descriptors.get_mut(fd as usize).filter(|slot| slot.is_some()).ok_or(Errno::BadDescriptor)
    }

    pub fn descriptor(&mut self, fd: u32) -> Result<Descriptor, Errno> {
        self.slot(fd)?.ok_or(Errno::BadDescriptor)
    }

    pub fn file(&mut self, fd: u32) -> Result<&mut OpenFile, Errno> {
        match self.slot(fd)? {
            Some(Descriptor::Open(file)) => Ok(file),
            Some(Descriptor::Preopened(..)) => Err(Errno::IsDirectory),
            _ => Err(Errno::NotSeekable),
        }
    }

    pub fn inode(&mut self, fd: u32) -> Result<Inode, Errno> {
        match self.descriptor(fd)? {
            Descriptor::Preopened(inode, _) | Descriptor::Open(OpenFile { inode, .. }) => Ok(inode),
            Descriptor::Stdin | Descriptor::Log => Err(Errno::NotDirectory),
        }
    }

    /// Returns the lowest free descriptor.
    pub fn open(&mut self, file: OpenFile) -> Call<usize> {
        let fd = self.descriptors.iter().position(Option::is_none).unwrap_or(self.descriptors.len());
        if fd == MAX_OPEN_FILES {
            return Err(Limit::OpenFiles.into());
        }
        self.descriptors.resize(self.descriptors.len().max(fd + 1), None);
        self.descriptors[fd] = Some(Descriptor::Open(file));
        Ok(fd)
    }
}

/// Growth that fails ends the guest instead of answering -1.
impl ResourceLimiter for Process {
    fn memory_growing(&mut self, _: usize, bytes: usize, most: Option<usize>) -> wasmtime::Result<bool> {
        grow(bytes, self.limits.memory_bytes, most)
    }

    fn table_growing(&mut self, _: usize, elements: usize, most: Option<usize>) -> wasmtime::Result<bool> {
        grow(elements, MAX_TABLE_ELEMENTS, most)
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        Err(Stop::Limit(Limit::Memory).into())
    }

    fn table_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        Err(Stop::Limit(Limit::Memory).into())
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }
}

fn grow(desired: usize, our_limit: usize, module_limit: Option<usize>) -> wasmtime::Result<bool> {
    if desired > our_limit.min(module_limit.unwrap_or(usize::MAX)) {
        return Err(Stop::Limit(Limit::Memory).into());
    }
    Ok(true)
}
