// SPDX-License-Identifier: MIT OR GPL-2.0

//! Asks the kernel where a BPF program's functions are, and which source line each part is from.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const PROG_GET_NEXT_ID: libc::c_int = 11;
const PROG_GET_FD_BY_ID: libc::c_int = 13;
const OBJ_GET_INFO_BY_FD: libc::c_int = 15;
const BTF_GET_FD_BY_ID: libc::c_int = 19;

/// `struct bpf_prog_info`, as far as it is needed. The kernel fills in no array whose count is 0.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProgramInfo {
    unused: [u64; 13],
    nr_jited_ksyms: u32,
    nr_jited_func_lens: u32,
    jited_ksyms: u64,
    jited_func_lens: u64,
    btf_id: u32,
    unused_func_info: [u32; 4],
    nr_line_info: u32,
    line_info: u64,
    jited_line_info: u64,
    nr_jited_line_info: u32,
    line_info_rec_size: u32,
    jited_line_info_rec_size: u32,
    nr_prog_tags: u32,
    prog_tags: u64,
}

const _: () = assert!(size_of::<ProgramInfo>() == 192);

/// `struct bpf_btf_info`, likewise.
#[repr(C)]
#[derive(Default)]
struct BtfInfo {
    btf: u64,
    btf_size: u32,
    id: u32,
}

/// `struct bpf_line_info`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct LineInfo {
    insn_off: u32,
    file_name_off: u32,
    line_off: u32,
    line_col: u32,
}

pub struct Function {
    pub start: u64,
    pub size: u64,
    /// A hash of its code, in hexadecimal, which is also in its name.
    pub tag: String,
}

pub struct Program {
    pub functions: Vec<Function>,
    line_addresses: Vec<u64>,
    lines: Vec<LineInfo>,
    /// The string section of its BTF.
    strings: Vec<u8>,
}

/// The lowest id of a program that is above `id`.
pub fn next_program(id: u32) -> Option<u32> {
    let mut attribute = [id, 0];
    // SAFETY: This command takes no pointer.
    unsafe { bpf(PROG_GET_NEXT_ID, &mut attribute) }.map(|_| attribute[1])
}

impl Program {
    pub fn read(id: u32) -> Option<Self> {
        let fd = open(PROG_GET_FD_BY_ID, id)?;
        let mut counts = ProgramInfo::default();
        // SAFETY: It has no pointer.
        unsafe { get_info(&fd, &mut counts) }?;

        let (functions, lines) = (counts.nr_jited_ksyms, counts.nr_jited_line_info);
        let mut starts = vec![0u64; functions as usize];
        let mut sizes = vec![0u32; functions as usize];
        let mut tags = vec![[0u8; 8]; functions as usize];
        let mut line_addresses = vec![0u64; lines as usize];
        let mut line_infos = vec![LineInfo::default(); lines as usize];
        let mut info = ProgramInfo {
            nr_jited_ksyms: functions,
            nr_jited_func_lens: functions,
            nr_prog_tags: functions,
            jited_ksyms: starts.as_mut_ptr() as u64,
            jited_func_lens: sizes.as_mut_ptr() as u64,
            prog_tags: tags.as_mut_ptr() as u64,
            nr_line_info: lines,
            nr_jited_line_info: lines,
            line_info: line_infos.as_mut_ptr() as u64,
            jited_line_info: line_addresses.as_mut_ptr() as u64,
            line_info_rec_size: size_of::<LineInfo>() as u32,
            jited_line_info_rec_size: size_of::<u64>() as u32,
            ..ProgramInfo::default()
        };
        // SAFETY: Each pointer is to a vector of as many integers or records as its count says.
        unsafe { get_info(&fd, &mut info) }?;

        let function = |((start, size), tag)| Function {
            start,
            size: u64::from(size),
            tag: format!("{:016x}", u64::from_be_bytes(tag)),
        };
        let strings = (lines > 0).then(|| strings(info.btf_id));
        Some(Self {
            functions: (starts.into_iter().zip(sizes).zip(tags).map(function)).collect(),
            line_addresses,
            lines: line_infos,
            strings: strings.flatten().unwrap_or_default(),
        })
    }

    /// The address, file and number of each line.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &str, u32)> {
        const COLUMN_BITS: u32 = 10;
        (self.line_addresses.iter().zip(&self.lines)).filter_map(|(&address, line)| {
            let file = self.strings.get(line.file_name_off as usize..)?;
            let file = CStr::from_bytes_until_nul(file).ok()?.to_str().ok()?;
            Some((address, file, line.line_col >> COLUMN_BITS))
        })
    }
}

fn strings(btf_id: u32) -> Option<Vec<u8>> {
    let (fd, mut info) = (open(BTF_GET_FD_BY_ID, btf_id)?, BtfInfo::default());
    // SAFETY: It has no pointer.
    unsafe { get_info(&fd, &mut info) }?;
    let mut btf = vec![0u8; info.btf_size as usize];
    info.btf = btf.as_mut_ptr() as u64;
    // SAFETY: The pointer is to a vector of `btf_size` bytes.
    unsafe { get_info(&fd, &mut info) }?;
    // These are `hdr_len` and `str_off` of `struct btf_header`.
    let word = |at: usize| Some(u32::from_ne_bytes(*btf.get(at..)?.first_chunk()?) as usize);
    Some(btf.get(word(4)? + word(16)?..)?.to_vec())
}

fn open(command: libc::c_int, id: u32) -> Option<OwnedFd> {
    // SAFETY: The commands that open an object by its id take no pointer.
    let fd = unsafe { bpf(command, &mut [id]) }?;
    // SAFETY: The descriptor is new, so nothing else owns it.
    Some(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// # Safety
///
/// `info` must be the struct for the object `fd`, with each pointer valid for what its count says.
unsafe fn get_info<T>(fd: &OwnedFd, info: &mut T) -> Option<()> {
    let fd_and_size = (size_of::<T>() as u64) << 32 | fd.as_raw_fd() as u64;
    let mut attribute = [fd_and_size, std::ptr::from_mut(info) as u64];
    // SAFETY: `info` is valid for the size given, and the caller vouches for its pointers.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut attribute) }.map(drop)
}

/// # Safety
///
/// `attribute` must be the start of `union bpf_attr` for `command`, with any pointers valid.
unsafe fn bpf<T>(command: libc::c_int, attribute: &mut T) -> Option<i32> {
    let pointer = std::ptr::from_mut(attribute);
    // SAFETY: `attribute` is valid for its size, and the caller vouches for its contents.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, pointer, size_of::<T>()) };
    (result >= 0).then_some(result as i32)
}
