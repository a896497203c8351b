// SPDX-License-Identifier: MIT OR GPL-2.0

//! A live process's mappings, through `PROCMAP_QUERY`.
//!
//! Unlike the text of `/proc/PID/maps`, this gives names unescaped, and the build id of the file
//! that is mapped, even if that has since been replaced.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use linux_raw_sys::general::{procmap_query, procmap_query_flags as flags};
use rustix::io::Errno;
use rustix::ioctl::{ioctl, opcode, Opcode, Updater};

const PROCMAP_QUERY: Opcode = opcode::read_write::<procmap_query>(b'f', 17);
const WRITABLE: u64 = flags::PROCMAP_QUERY_VMA_WRITABLE as u64;
const EXECUTABLE: u64 = flags::PROCMAP_QUERY_VMA_EXECUTABLE as u64;
const SHARED: u64 = flags::PROCMAP_QUERY_VMA_SHARED as u64;
const COVERING_OR_NEXT: u64 = flags::PROCMAP_QUERY_COVERING_OR_NEXT_VMA as u64;

/// The longest build id that the kernel reports.
const BUILD_ID_SIZE: usize = 20;

/// One mapping: a virtual memory area, as the kernel calls it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vma {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    /// 0 for anonymous memory, or if unknown.
    pub inode: u64,
    /// A file, a name such as `[heap]`, or empty.
    pub path: PathBuf,
}

impl Vma {
    pub fn is_file(&self) -> bool {
        self.path.is_absolute()
    }

    pub fn overlaps(&self, start: u64, end: u64) -> bool {
        self.start < end && start < self.end
    }
}

/// The address space that a thread had when this was opened.
pub struct Maps(File);

impl Maps {
    pub fn open(tid: i32) -> io::Result<Self> {
        File::open(format!("/proc/{tid}/maps")).map(Self)
    }

    /// Every mapping, in order. Fails if the address space is gone.
    pub fn vmas(&self) -> io::Result<Vec<Vma>> {
        let mut vmas = Vec::new();
        let mut name = [0; libc::PATH_MAX as usize];
        loop {
            let address = vmas.last().map_or(0, |last: &Vma| last.end);
            let answer = match self.query(address, COVERING_OR_NEXT, &mut name, &mut []) {
                Err(Errno::NAMETOOLONG) => self.query(address, COVERING_OR_NEXT, &mut [], &mut []),
                answer => answer,
            };
            let answer = match answer {
                Err(Errno::NOENT) => return Ok(vmas),
                answer => answer?,
            };
            let length = (answer.vma_name_size as usize).saturating_sub(1);
            vmas.push(Vma {
                start: answer.vma_start,
                end: answer.vma_end,
                offset: answer.vma_offset,
                writable: answer.vma_flags & WRITABLE != 0,
                executable: answer.vma_flags & EXECUTABLE != 0,
                shared: answer.vma_flags & SHARED != 0,
                inode: answer.inode,
                path: OsStr::from_bytes(&name[..length]).into(),
            });
        }
    }

    /// The build id of `vma`'s file; empty if it has none, or is no longer there.
    pub fn build_id(&self, vma: &Vma) -> Vec<u8> {
        let mut id = [0; BUILD_ID_SIZE];
        match self.query(vma.start, 0, &mut [], &mut id) {
            Ok(answer) if answer.inode == vma.inode => id[..answer.build_id_size as usize].to_vec(),
            _ => Vec::new(),
        }
    }

    fn query(
        &self,
        address: u64,
        flags: u64,
        name: &mut [u8],
        id: &mut [u8],
    ) -> Result<procmap_query, Errno> {
        let place = |buffer: &mut [u8]| {
            if buffer.is_empty() {
                0
            } else {
                buffer.as_mut_ptr() as u64
            }
        };
        let mut query = procmap_query {
            size: size_of::<procmap_query>() as u64,
            query_flags: flags,
            query_addr: address,
            vma_name_size: name.len() as u32,
            vma_name_addr: place(name),
            build_id_size: id.len() as u32,
            build_id_addr: place(id),
            // The kernel fills in the rest.
            vma_start: 0,
            vma_end: 0,
            vma_flags: 0,
            vma_page_size: 0,
            vma_offset: 0,
            inode: 0,
            dev_major: 0,
            dev_minor: 0,
        };
        // SAFETY: `procmap_query` is this ioctl's struct. The kernel writes only to it and to the
        // two buffers, within the sizes that it is given.
        unsafe { ioctl(&self.0, Updater::<PROCMAP_QUERY, _>::new(&mut query)) }?;
        Ok(query)
    }
}
