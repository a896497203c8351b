// SPDX-License-Identifier: GPL-2.0

//! Tokens that say in which context code runs.
//!
//! | Token | Says | Is needed for |
//! |---|---|---|
//! | [`OnCpu`] | interrupts are off, so the code stays on its CPU | MSRs, per-CPU state, `irq_work` |
//! | [`InNmi`] | that, and this is an NMI | an NMI's entry points |
//! | [`InIrq`] | that, and this is no NMI | changing the state that an NMI works on |
//!
//! Only this layer can make one, and none can leave its thread or outlive its callback.

use super::{c, time};
use core::marker::PhantomData;
use kernel::{bindings, error::to_result, ffi::c_int, prelude::*};

/// Proof that this code runs with interrupts off, and so stays on its CPU, for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct OnCpu<'a>(PhantomData<(&'a (), *const ())>);

/// Proof that this code runs in an NMI for `'a`. It must not lock, allocate or panic.
#[derive(Clone, Copy)]
pub(crate) struct InNmi<'a>(IrqContext<'a>);

/// Proof that this code runs with interrupts off for `'a`, and is not in an NMI.
#[derive(Clone, Copy)]
pub(crate) struct InIrq<'a>(OnCpu<'a>);

/// The code that an interrupt of either kind has interrupted.
#[derive(Clone, Copy)]
pub(crate) struct IrqContext<'a> {
    on: OnCpu<'a>,
    regs: &'a bindings::pt_regs,
}

const X86_EFLAGS_IF: usize = 1 << 9;

/// Stands in where the registers are not known: kernel code that had interrupts on.
pub(super) static KERNEL_REGS: bindings::pt_regs = bindings::pt_regs {
    flags: X86_EFLAGS_IF,
    // SAFETY: Every member is an integer, or a union of those.
    ..unsafe { core::mem::zeroed() }
};

impl<'a> InNmi<'a> {
    /// # Safety
    ///
    /// This must be an NMI handler, or a callback that perf makes from one. Safety rests only on
    /// interrupts staying off for `'a`.
    #[inline]
    pub(super) unsafe fn new(regs: &'a bindings::pt_regs) -> Self {
        let on = OnCpu(PhantomData);
        Self(IrqContext { on, regs })
    }

    #[inline]
    pub(crate) fn context(self) -> IrqContext<'a> {
        self.0
    }
}

impl<'a> InIrq<'a> {
    /// # Safety
    ///
    /// Interrupts must stay off for `'a`, and this must not be an NMI.
    pub(super) unsafe fn new() -> Self {
        Self(OnCpu(PhantomData))
    }

    pub(crate) fn on_cpu(self) -> OnCpu<'a> {
        self.0
    }

    pub(crate) fn context(self) -> IrqContext<'a> {
        let (on, regs) = (self.0, &KERNEL_REGS);
        IrqContext { on, regs }
    }
}

impl<'a> IrqContext<'a> {
    #[inline]
    pub(crate) fn on_cpu(self) -> OnCpu<'a> {
        self.on
    }

    /// The registers of the interrupted code, or [`KERNEL_REGS`].
    #[inline]
    pub(super) fn regs(self) -> &'a bindings::pt_regs {
        self.regs
    }

    /// `user_mode()` of the interrupted code.
    #[inline]
    pub(crate) fn user_mode(self) -> bool {
        // SAFETY: Every member of the union is plain integers.
        let selector = unsafe { self.regs.__bindgen_anon_1.cs };
        selector & 3 != 0
    }

    /// The address of the interrupted instruction.
    pub(crate) fn ip(self) -> u64 {
        self.regs.ip as u64
    }

    /// A number that is all but certain to change when the interrupted code does any work.
    #[inline]
    pub(crate) fn registers_checksum(self) -> u64 {
        let r = self.regs;
        let words = [
            r.ip, r.sp, r.ax, r.bx, r.cx, r.dx, r.si, r.di, r.bp, r.r8, r.r9, r.r10, r.r11, r.r12,
            r.r13, r.r14, r.r15,
        ];
        // Unequal weights keep one register's rise from hiding another's fall.
        (words.into_iter()).fold(0u64, |sum, word| {
            sum.wrapping_mul(2).wrapping_add(word as u64)
        })
    }

    /// Whether the interrupted code was itself serving an interrupt or a softirq.
    #[cold]
    pub(crate) fn was_in_interrupt(self) -> bool {
        // SAFETY: It only reads this CPU's preemption count and the current task.
        unsafe { c::ibs_interrupted_an_interrupt() }
    }

    /// Whether the interrupted code had interrupts off, as the scheduler has during a switch.
    pub(crate) fn irqs_disabled(self) -> bool {
        self.regs.flags & X86_EFLAGS_IF == 0
    }
}

impl OnCpu<'_> {
    /// This CPU's number.
    #[inline]
    pub(crate) fn id(self) -> u32 {
        unsafe extern "C" {
            #[cfg_attr(HAVE_pcpu_hot, link_name = "pcpu_hot")]
            static cpu_number: c_int;
        }
        let id;
        // SAFETY: This is `raw_smp_processor_id()`, without the cost of a call.
        // It is pure only while the CPU cannot change, which a `nomem` block could outlast.
        unsafe {
            core::arch::asm!(
                "mov {id:e}, dword ptr gs:[rip + {number} + {offset}]",
                id = out(reg) id,
                number = sym cpu_number,
                offset = const c::IBS_CPU_NUMBER_OFFSET,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        id
    }

    /// The time-stamp counter.
    #[inline]
    pub(crate) fn tsc(self) -> u64 {
        time::tsc()
    }

    /// The root of the page tables, with the PCID.
    #[inline]
    pub(crate) fn cr3(self) -> u64 {
        let value;
        // SAFETY: Reading CR3 has no effects.
        unsafe {
            core::arch::asm!("mov {}, cr3", out(reg) value, options(nomem, nostack, preserves_flags));
        }
        value
    }

    /// Makes this CPU's extended APIC entry `offset` deliver NMIs, or masks and frees it.
    pub(crate) fn route_extended_lvt(self, offset: u8, to_nmi: bool) -> Result {
        let mode = match to_nmi {
            true => c::IBS_EILVT_NMI,
            false => c::IBS_EILVT_FIXED,
        };
        // SAFETY: It needs only to stay on this CPU, and checks `offset` itself.
        to_result(unsafe { c::setup_APIC_eilvt(offset, 0, mode as u8, u8::from(!to_nmi)) })
    }
}
