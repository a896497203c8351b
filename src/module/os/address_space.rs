// SPDX-License-Identifier: GPL-2.0

//! What a task has mapped at an address.

use super::{c, task::Task};
use ibs_core::abi;
use ibs_core::recording::records::MappingRecord;
use ibs_core::when;
use kernel::{error::to_result, ffi::c_int, prelude::*};

/// A copy of one `vm_area_struct`, or the news that there was none.
///
/// # Invariants
///
/// `area.file` is null, or a reference that this owns.
pub(crate) struct Mapping {
    area: c::ibs_mapping,
    /// Whether it is the caller's.
    is_own: bool,
}

impl Mapping {
    /// Fails if `task` has no address space, or the caller is killed. Takes `mmap_lock`.
    pub(crate) fn find(task: &Task, address: u64) -> Result<Self> {
        let mut mapping = Self {
            area: Default::default(),
            is_own: task.is_calling(),
        };
        // SAFETY: The task is held, and the zeroed struct is valid for the write.
        // INVARIANT: The helper takes a reference to any file that it stores.
        to_result(unsafe {
            c::ibs_find_mapping(task.as_ptr(), address as usize, &mut mapping.area)
        })?;
        Ok(mapping)
    }

    pub(crate) fn exists(&self) -> bool {
        self.area.end != 0
    }

    pub(crate) fn has_file(&self) -> bool {
        !self.area.file.is_null()
    }

    /// The address space's count of changes, when it was looked up.
    pub(crate) fn changes(&self) -> u32 {
        self.area.changes
    }

    /// Whether it may have been another when that count was `then`.
    ///
    /// Whoever changes a mapping stamps it with the count, which rises when they have finished.
    pub(crate) fn has_changed_since(&self, then: u32) -> bool {
        self.area.changed_at.wrapping_sub(then) < self.area.changes.wrapping_sub(then)
    }

    /// Its record, without the time, the ids, or a file's path and build id.
    pub(crate) fn record(&self) -> MappingRecord<'_> {
        let mapping = &self.area;
        MappingRecord {
            start: mapping.start,
            end: mapping.end,
            offset: mapping.offset,
            file_size: mapping.file_size,
            modified_ns: mapping.modified_ns,
            device: mapping.device,
            inode: mapping.inode,
            flags: when(mapping.is_readable, abi::IBS_MAPPING_READ)
                | when(mapping.is_writable, abi::IBS_MAPPING_WRITE)
                | when(mapping.is_executable, abi::IBS_MAPPING_EXEC)
                | when(mapping.is_shared, abi::IBS_MAPPING_SHARED),
            name: (mapping.name.split(|&byte| byte == 0).next()).unwrap_or_default(),
            ..Default::default()
        }
    }

    /// Its file's path, from the caller's root, if that fits in `buffer`.
    pub(crate) fn path<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let size = c_int::try_from(buffer.len()).ok();
        let size = size.filter(|_| self.has_file())?;
        // SAFETY: `self` holds the file, and the buffer is valid for `size` bytes.
        let start = unsafe { c::ibs_file_path(self.area.file, buffer.as_mut_ptr(), size) };
        let path = buffer.get(usize::try_from(start).ok()?..)?;
        path.split(|&byte| byte == 0).next()
    }

    /// Reads from its file, if that could be a program or a library, and gives the length.
    ///
    /// Only the mapping's own thread waits for a page to be read in, as it would in a page fault.
    pub(crate) fn read_program(&self, position: u64, buffer: &mut [u8]) -> usize {
        if !self.area.may_be_program {
            return 0;
        }
        let (to, size) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: `may_be_program` implies a file, which `self` holds. The buffer is valid.
        unsafe { c::ibs_read_file(self.area.file, to, size, position, self.is_own) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.has_file() {
            // SAFETY: This gives up the reference that `self` owns.
            unsafe { c::ibs_put_file(self.area.file) };
        }
    }
}

/// The lowest address from `address` on that `task` may execute, and the address space's count of
/// changes. This fails and blocks as [`Mapping::find`] does.
pub(crate) fn next_code(task: &Task, address: u64) -> Result<(Option<u64>, u32)> {
    let mut changes = 0;
    // SAFETY: The task is held, and `changes` is valid for the write.
    let found = unsafe { c::ibs_next_code(task.as_ptr(), address as usize, &mut changes) };
    let found = u64::try_from(found).map_err(|_| ESRCH)?;
    Ok(((found != 0).then_some(found), changes))
}

/// Of `numbers`, at least one in each mapping that the caller may execute and that they touch.
pub(crate) fn keep_code(numbers: &mut [u64]) -> Result<&[u64]> {
    // SAFETY: The pointer is valid for that many numbers.
    let kept = unsafe { c::ibs_keep_code(numbers.as_mut_ptr(), numbers.len()) };
    Ok(&numbers[..usize::try_from(kept).map_err(|_| EINTR)?])
}

/// How many mappings the caller has.
pub(crate) fn own_mapping_count() -> usize {
    // SAFETY: It has no requirements.
    unsafe { c::ibs_own_mapping_count() as usize }
}
