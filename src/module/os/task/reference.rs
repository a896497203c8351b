// SPDX-License-Identifier: GPL-2.0

//! A reference to a task, which an NMI may use.

use crate::os::{c, context::OnCpu, cpu::CpuId, rcu};
use core::marker::PhantomData;
use core::mem::offset_of;
use core::ptr::NonNull;
use ibs_core::recording::{records::Name, reported::Version};
use ibs_core::writer::TaskSnapshot;
use kernel::{bindings, error::to_result, ffi::c_void, prelude::*};

/// `READ_ONCE()` of a member of a task.
macro_rules! read_once {
    ($task:expr, $member:ident) => {{
        let task: TaskRef<'_> = $task;
        // SAFETY: RCU keeps the task of a `TaskRef` valid, and the member is one aligned word.
        unsafe { (&raw const (*task.0.as_ptr()).$member).read_volatile() }
    }};
}
pub(super) use read_once;

/// The address of a `struct pid`. It means something only when compared with that of a `Pid` that is held.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PidKey(pub(crate) usize);

impl PidKey {
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(super) fn new(pid: *mut bindings::pid) -> Self {
        Self(pid.addr())
    }
}

/// A task that may be looked at for `'a`.
///
/// # Invariants
///
/// `'a` lies within an RCU read-side section, during which the task has been running or hashed,
/// or a reference to it is held. That keeps the task, its `signal` and its credentials valid, and its
/// ancestors too unless it has been reaped.
#[derive(Clone, Copy)]
pub(crate) struct TaskRef<'a>(
    pub(super) NonNull<bindings::task_struct>,
    pub(super) PhantomData<&'a ()>,
);

impl<'a> TaskRef<'a> {
    /// The task that is on this CPU.
    #[inline]
    pub(crate) fn interrupted(_: OnCpu<'a>) -> Self {
        unsafe extern "C" {
            #[cfg_attr(HAVE_pcpu_hot, link_name = "pcpu_hot")]
            static current_task: *mut c_void;
        }
        let task: *mut c_void;
        // SAFETY: This is `get_current()`, without the call that `current!` costs.
        unsafe {
            core::arch::asm!(
                "mov {task}, qword ptr gs:[rip + {current} + {offset}]",
                task = out(reg) task,
                current = sym current_task,
                offset = const c::IBS_CURRENT_TASK_OFFSET,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        // SAFETY: Some task is always current.
        // INVARIANT: Having interrupts off is an RCU read-side section.
        Self(unsafe { NonNull::new_unchecked(task.cast()) }, PhantomData)
    }

    /// The task that calls.
    pub(crate) fn calling(_: &'a rcu::Guard) -> Self {
        // SAFETY: Some task is always current.
        let task = unsafe { NonNull::new_unchecked(c::ibs_current()) };
        // INVARIANT: The guard is the read-side section.
        Self(task, PhantomData)
    }

    pub(in crate::os) fn as_ptr(self) -> *mut bindings::task_struct {
        self.0.as_ptr()
    }

    #[inline]
    pub(crate) fn is_idle(self) -> bool {
        read_once!(self, pid) == 0
    }

    /// Its thread id and, in the upper half, its process id, in the initial namespace.
    #[inline]
    pub(crate) fn global_ids(self) -> u64 {
        const PID: usize = offset_of!(bindings::task_struct, pid);
        const { assert!(offset_of!(bindings::task_struct, tgid) == PID + size_of::<u32>()) };
        let ids;
        // SAFETY: RCU keeps the task valid. This is one `READ_ONCE()` of two neighbours,
        // which need not be aligned as a pair.
        unsafe {
            core::arch::asm!(
                "mov {ids}, qword ptr [{task} + {pid}]",
                ids = lateout(reg) ids,
                task = in(reg) self.0.as_ptr(),
                pid = const PID,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        ids
    }

    pub(crate) fn is_exiting(self) -> bool {
        read_once!(self, flags) & bindings::PF_EXITING != 0
    }

    /// Whether it is about to enter a KVM guest, or has just left one.
    #[inline]
    pub(crate) fn is_in_vcpu(self) -> bool {
        read_once!(self, flags) & bindings::PF_VCPU != 0
    }

    pub(crate) fn is_kernel_thread(self) -> bool {
        read_once!(self, flags) & bindings::PF_KTHREAD != 0
    }

    /// Whether the kernel has started it in a process, for io_uring or vhost.
    pub(crate) fn is_user_worker(self) -> bool {
        read_once!(self, flags) & bindings::PF_USER_WORKER != 0
    }

    /// When it was made, in nanoseconds of `CLOCK_MONOTONIC`.
    pub(crate) fn start_ns(self) -> u64 {
        read_once!(self, start_time)
    }

    /// A number that no other task has, for as long as this one is valid.
    #[inline]
    pub(crate) fn address(self) -> usize {
        self.0.addr().get()
    }

    /// The CPU that it is on, or last was.
    pub(crate) fn cpu(self) -> Option<CpuId> {
        // SAFETY: RCU keeps the task valid.
        CpuId::from_u32(unsafe { c::ibs_task_cpu(self.0.as_ptr()) })
    }

    /// Its `comm`. This can be torn while the task is being renamed.
    #[inline]
    pub(crate) fn name(self) -> Name {
        const { assert!(offset_of!(bindings::task_struct, comm) & 7 == 0) };
        // SAFETY: RCU keeps the task valid.
        let comm: *const [_; 16] = unsafe { &raw const (*self.0.as_ptr()).comm };
        // SAFETY: Those 16 bytes are two aligned words.
        [0, 1].map(|word| unsafe { comm.cast::<u64>().add(word).read_volatile() })
    }

    /// The version of the address space of the task that is on this CPU.
    #[inline]
    pub(crate) fn interrupted_version(on: OnCpu<'a>) -> Version {
        let task = Self::interrupted(on);
        let changes = NonNull::new(read_once!(task, mm)).map_or(0, |mm| {
            // SAFETY: Only a task itself changes its `mm`, and puts the old one afterwards.
            let count = unsafe { &raw const (*mm.as_ptr()).__bindgen_anon_1.mm_lock_seq };
            // SAFETY: The member is an `int`, or a seqcount that starts with one.
            unsafe { count.cast::<u32>().read_volatile() }
        });
        Version::new(task.execs(), changes)
    }

    /// [`Self::exec_id`], as a [`Version`] has it.
    #[inline]
    pub(crate) fn execs(self) -> u32 {
        // CAST: Only changes matter.
        self.exec_id() as u32
    }

    /// A number that changes at every exec.
    #[inline]
    pub(crate) fn exec_id(self) -> u64 {
        read_once!(self, self_exec_id)
    }

    /// Its thread id, unless it has been reaped.
    #[inline]
    pub(crate) fn thread(self) -> PidKey {
        PidKey::new(read_once!(self, thread_pid))
    }

    /// Its process id, unless that has been reaped.
    #[inline]
    pub(crate) fn process(self) -> PidKey {
        let signal = read_once!(self, signal);
        const TGID: usize = bindings::pid_type_PIDTYPE_TGID as usize;
        // SAFETY: RCU keeps the task, and so its `signal`, valid, and the member is one aligned word.
        PidKey::new(unsafe { (&raw const (*signal).pids[TGID]).read_volatile() })
    }

    /// Its parent. A task that has been reaped has only a stale pointer to one.
    pub(crate) fn parent(self) -> Option<Self> {
        if self.is_idle() || self.thread() == PidKey::NONE {
            return None;
        }
        // INVARIANT: A task hands its children on before it is unhashed.
        NonNull::new(read_once!(self, real_parent)).map(|parent| Self(parent, PhantomData))
    }

    /// The leader of its process. A task that has been reaped has only a stale pointer to one.
    pub(crate) fn leader(self) -> Option<Self> {
        if self.thread() == PidKey::NONE {
            return None;
        }
        // INVARIANT: A leader is unhashed after its other threads, or after one has taken its place.
        NonNull::new(read_once!(self, group_leader)).map(|leader| Self(leader, PhantomData))
    }

    /// Changes if it is switched out, execs or changes its credentials.
    pub(crate) fn snapshot(self) -> TaskSnapshot {
        let switches = read_once!(self, nvcsw).wrapping_add(read_once!(self, nivcsw));
        [
            self.address() as u64,
            self.start_ns(),
            switches as u64,
            self.exec_id(),
            read_once!(self, mm).addr() as u64,
            read_once!(self, real_cred).addr() as u64,
        ]
    }

    /// Queues `signal` for this thread. Not from an NMI.
    pub(crate) fn send_signal(self, signal: u32, cookie: i32) -> Result {
        // SAFETY: RCU keeps the task valid. The signal's number is checked there.
        to_result(unsafe { c::ibs_send_signal(self.0.as_ptr(), signal.try_into()?, cookie) })
    }
}
