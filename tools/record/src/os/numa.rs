// SPDX-License-Identifier: MIT OR GPL-2.0

//! Where a process's pages are.

use std::ptr::null;

/// The NUMA node that has the page at `address` of process `pid` now.
///
/// There is none if the page is not in memory, if the caller may not trace the process, or if
/// Linux was built without `move_pages`.
pub fn node_of_page(pid: i32, address: u64) -> Option<u32> {
    let mut status: libc::c_int = -1;
    let (count, nodes) = (1_usize, null::<libc::c_int>());
    // SAFETY: Both arrays have `count` elements. Without target nodes, the call moves nothing.
    let result = unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            pid,
            count,
            &address,
            nodes,
            &mut status,
            0,
        )
    };
    status.try_into().ok().filter(|_| result == 0)
}
