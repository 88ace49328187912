//! The file tree that a verifier sees: a read-only `/input`, and an `/output` with a quota.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::abi::{Call, Errno};
use crate::domain::execution::{Files, Limit, MAX_OUTPUT_ENTRIES};

/// A node's place in the tree. Nodes are never removed, so it stays valid.
pub type Inode = usize;

pub const INPUT: Inode = 0;
pub const OUTPUT: Inode = 1;
const EVIDENCE: Inode = 2;

const MAX_PATH_BYTES: usize = 255;

pub enum Node {
    Directory(Directory),
    Input(Bytes),
    Output(Vec<u8>),
}

pub struct Directory {
    pub entries: BTreeMap<String, Inode>,
    /// How long the path of an entry may still be; `None` where nothing may be created.
    room: Option<usize>,
}

impl Node {
    pub fn directory(room: Option<usize>) -> Self {
        Self::Directory(Directory { entries: BTreeMap::new(), room })
    }

    pub fn content(&self) -> Result<&[u8], Errno> {
        match self {
            Self::Directory(_) => Err(Errno::IsDirectory),
            Self::Input(bytes) => Ok(bytes),
            Self::Output(bytes) => Ok(bytes),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    File,
    Directory,
}

pub struct Tree {
    nodes: Vec<Node>,
    entries_left: usize,
    bytes_left: usize,
}

impl Tree {
    pub fn new(input: &Files, output_bytes: usize) -> Self {
        let nodes = vec![Node::directory(None), Node::directory(Some(MAX_PATH_BYTES))];
        let mut tree = Self { nodes, entries_left: MAX_OUTPUT_ENTRIES, bytes_left: output_bytes };
        tree.link(OUTPUT, "evidence", Node::directory(Some(MAX_PATH_BYTES)));
        for (path, bytes) in input {
            let mut names = path.split('/');
            let name = names.next_back().unwrap_or_default();
            let parent = names.fold(INPUT, |parent, name| {
                tree.child(parent, name).unwrap_or_else(|_| tree.link(parent, name, Node::directory(None)))
            });
            tree.link(parent, name, Node::Input(bytes.clone()));
        }
        tree
    }

    pub fn node(&self, inode: Inode) -> &Node {
        &self.nodes[inode]
    }

    pub fn directory(&self, inode: Inode) -> Result<&Directory, Errno> {
        match self.node(inode) {
            Node::Directory(directory) => Ok(directory),
            _ => Err(Errno::NotDirectory),
        }
    }

    /// Follows `path`, which may not lead out of `start`.
    pub fn find(&self, start: Inode, path: &str) -> Result<Inode, Errno> {
        if path.starts_with('/') {
            return Err(Errno::NotPermitted);
        }
        let (mut here, mut above) = (start, Vec::new());
        for name in path.split('/') {
            self.directory(here)?;
            match name {
                "" | "." => {}
                ".." => here = above.pop().ok_or(Errno::NotPermitted)?,
                name => {
                    above.push(here);
                    here = self.child(here, name)?;
                }
            }
        }
        Ok(here)
    }

    pub fn create(&mut self, start: Inode, path: &str, kind: Kind) -> Call<Inode> {
        match self.find(start, path) {
            Ok(_) => return Err(Errno::Exists.into()),
            Err(Errno::NotFound) => {}
            Err(errno) => return Err(errno.into()),
        }
        let path = path.trim_end_matches('/');
        let (parent, name) = path.rsplit_once('/').unwrap_or((".", path));
        let parent = self.find(start, parent)?;
        let room = self.directory(parent)?.room.ok_or(Errno::ReadOnly)?;
        let room = room.checked_sub(name.len()).ok_or(Errno::NameTooLong)?;
        // Plain names need no escaping in the tree digest.
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
            return Err(Errno::Invalid.into());
        }
        self.entries_left = self.entries_left.checked_sub(1).ok_or(Limit::OutputFiles)?;
        let node = match kind {
            Kind::File => Node::Output(Vec::new()),
            Kind::Directory => Node::directory(Some(room.saturating_sub("/".len()))),
        };
        Ok(self.link(parent, name, node))
    }

    /// Sets the size of an output file, within the quota, and returns its bytes.
    pub fn resize(&mut self, inode: Inode, size: usize) -> Call<&mut [u8]> {
        match &mut self.nodes[inode] {
            Node::Directory(_) => Err(Errno::IsDirectory.into()),
            Node::Input(_) => Err(Errno::ReadOnly.into()),
            Node::Output(bytes) => {
                self.bytes_left =
                    (self.bytes_left + bytes.len()).checked_sub(size).ok_or(Limit::OutputBytes)?;
                let shrinks = size < bytes.len();
                bytes.resize(size, 0);
                if shrinks {
                    bytes.shrink_to_fit(); // Or the quota would be returned and the memory kept.
                }
                Ok(bytes)
            }
        }
    }

    /// What the verifier left: `result.json`, and the files under `evidence/`.
    pub fn into_output(mut self) -> (Option<Bytes>, Files) {
        let result = self.child(OUTPUT, "result.json").ok().and_then(|inode| match self.take(inode) {
            Node::Output(bytes) => Some(bytes.into()),
            _ => None,
        });
        let mut evidence = Files::new();
        let mut pending = vec![(Vec::new(), EVIDENCE)];
        while let Some((path, inode)) = pending.pop() {
            match self.take(inode) {
                Node::Directory(Directory { entries, .. }) => pending
                    .extend(entries.into_iter().map(|(name, inode)| ([&path[..], &[name]].concat(), inode))),
                Node::Output(bytes) => drop(evidence.insert(path.join("/"), bytes.into())),
                Node::Input(_) => {}
            }
        }
        (result, evidence)
    }

    fn take(&mut self, inode: Inode) -> Node {
        std::mem::replace(&mut self.nodes[inode], Node::Output(Vec::new()))
    }

    fn child(&self, parent: Inode, name: &str) -> Result<Inode, Errno> {
        self.directory(parent)?.entries.get(name).copied().ok_or(Errno::NotFound)
    }

    fn link(&mut self, parent: Inode, name: &str, node: Node) -> Inode {
        let inode = self.nodes.len();
        self.nodes.push(node);
        if let Node::Directory(directory) = &mut self.nodes[parent] {
            directory.entries.insert(name.to_owned(), inode);
        }
        inode
    }
}
