// SPDX-License-Identifier: MIT OR GPL-2.0

//! A live process's mappings, through `PROCMAP_QUERY`.
//!
//! Unlike the text of `/proc/PID/maps`, this gives names unescaped, and the build id of the very
//! file that is mapped, even if that has since been replaced.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::checked;

/// `struct procmap_query` of `linux/fs.h`.
#[derive(Default)]
#[repr(C)]
struct Query {
    size: u64,
    query_flags: u64,
    query_addr: u64,
    vma_start: u64,
    vma_end: u64,
    vma_flags: u64,
    vma_page_size: u64,
    vma_offset: u64,
    inode: u64,
    dev_major: u32,
    dev_minor: u32,
    vma_name_size: u32,
    build_id_size: u32,
    vma_name_addr: u64,
    build_id_addr: u64,
}

const PROCMAP_QUERY: u32 = rustix::ioctl::opcode::read_write::<Query>(b'f', 17) as _;
const WRITABLE: u64 = 0x02;
const EXECUTABLE: u64 = 0x04;
const SHARED: u64 = 0x08;
const COVERING_OR_NEXT: u64 = 0x10;

/// The longest build id that the kernel reports.
pub const BUILD_ID_SIZE: usize = 20;

/// One mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Region {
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

impl Region {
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
    pub fn regions(&self) -> io::Result<Vec<Region>> {
        let mut regions = Vec::new();
        let mut name = [0; libc::PATH_MAX as usize];
        loop {
            let address = regions.last().map_or(0, |last: &Region| last.end);
            let mut answer = self.query(address, COVERING_OR_NEXT, &mut name, &mut []);
            if answer
                .as_ref()
                .is_err_and(|error| error.raw_os_error() == Some(libc::ENAMETOOLONG))
            {
                answer = self.query(address, COVERING_OR_NEXT, &mut [], &mut []);
            }
            let answer = match answer {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(regions),
                answer => answer?,
            };
            let length = (answer.vma_name_size as usize).saturating_sub(1);
            regions.push(Region {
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

    /// The build id of `region`'s file; empty if it has none, or is no longer there.
    pub fn build_id(&self, region: &Region) -> Vec<u8> {
        let mut id = [0; BUILD_ID_SIZE];
        match self.query(region.start, 0, &mut [], &mut id) {
            Ok(answer) if answer.inode == region.inode => {
                id[..answer.build_id_size as usize].to_vec()
            }
            _ => Vec::new(),
        }
    }

    fn query(&self, address: u64, flags: u64, name: &mut [u8], id: &mut [u8]) -> io::Result<Query> {
        let place = |buffer: &mut [u8]| {
            if buffer.is_empty() {
                0
            } else {
                buffer.as_mut_ptr() as u64
            }
        };
        let mut query = Query {
            size: size_of::<Query>() as u64,
            query_flags: flags,
            query_addr: address,
            vma_name_size: name.len() as u32,
            vma_name_addr: place(name),
            build_id_size: id.len() as u32,
            build_id_addr: place(id),
            ..Query::default()
        };
        // SAFETY: The kernel writes only to `query` and the two buffers, within their given sizes.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), PROCMAP_QUERY as _, &mut query) })?;
        Ok(query)
    }
}
