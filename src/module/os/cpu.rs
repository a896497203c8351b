// SPDX-License-Identifier: GPL-2.0

//! Running on a given CPU, and state that belongs to one.

use super::c;
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::sync::atomic::{compiler_fence, AtomicBool, Ordering};
use kernel::{bindings, cpu::CpuId, error::to_result, prelude::*};

pub(crate) use c::ibs_processor as Processor;

/// Proof that this code runs with interrupts off, and so stays on its CPU, for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct OnCpu<'a> {
    /// What an NMI interrupted. Other contexts count as kernel code that had interrupts on.
    regs: Option<&'a bindings::pt_regs>,
    not_send: PhantomData<*const ()>,
}

impl<'a> OnCpu<'a> {
    /// # Safety
    ///
    /// Interrupts must stay off for `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(regs: Option<&'a bindings::pt_regs>) -> Self {
        Self {
            regs,
            not_send: PhantomData,
        }
    }

    /// This CPU's number.
    #[inline(always)]
    pub(crate) fn id(self) -> u32 {
        unsafe extern "C" {
            static cpu_number: c_int;
        }
        let id;
        // SAFETY: This is `raw_smp_processor_id()`, without the call that `CpuId::current` costs.
        // It is pure only while the CPU cannot change, which a `nomem` block could outlast.
        unsafe {
            core::arch::asm!(
                "mov {id:e}, dword ptr gs:[rip + {number}]",
                id = out(reg) id,
                number = sym cpu_number,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        id
    }

    /// Whether the interrupted code was the kernel's.
    #[inline(always)]
    pub(crate) fn interrupted_kernel(self) -> bool {
        // SAFETY: Every member of the union is plain integers.
        let selector = |regs: &bindings::pt_regs| unsafe { regs.__bindgen_anon_1.cs };
        self.regs.is_none_or(|regs| selector(regs) & 3 == 0)
    }

    /// Whether the interrupted code had interrupts off, as the scheduler has during a switch.
    pub(crate) fn interrupted_with_irqs_off(self) -> bool {
        const IF: usize = 1 << 9;
        self.regs.is_some_and(|regs| regs.flags & IF == 0)
    }

    /// The time-stamp counter.
    #[inline(always)]
    pub(crate) fn tsc(self) -> u64 {
        // SAFETY: Every x86-64 CPU has the instruction, and it has no effects.
        unsafe { core::arch::x86_64::_rdtsc() }
    }

    /// The root of the page tables, with the PCID.
    #[inline(always)]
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

/// Runs `work` on `cpu` and waits for it. Gives `ENXIO` if that is offline. May sleep.
pub(crate) fn run_on<F, R>(cpu: CpuId, work: F) -> Result<R>
where
    F: FnOnce(OnCpu<'_>) -> R + Send,
    R: Send,
{
    /// # Safety
    ///
    /// `call` must point to the pair below, and interrupts must be off.
    unsafe extern "C" fn run<F: FnOnce(OnCpu<'_>) -> R, R>(call: *mut c_void) {
        // SAFETY: The pair's owner does not touch it until this function has returned.
        let (work, result) = unsafe { &mut *call.cast::<(Option<F>, Option<R>)>() };
        // SAFETY: Interrupts are off until this function returns, and the token cannot outlive it.
        *result = work.take().map(|work| work(unsafe { OnCpu::new(None) }));
    }

    let mut call = (Some(work), None::<R>);
    // SAFETY: It calls `run` with interrupts off, and waits, so `call` outlives its use.
    to_result(unsafe {
        bindings::smp_call_function_single(
            cpu.into(),
            Some(run::<F, R>),
            (&raw mut call).cast(),
            true,
        )
    })?;
    call.1.ok_or(ENXIO)
}

/// A value that one CPU may change, in an NMI or with interrupts off.
///
/// This is no lock: nothing ever waits. An NMI that finds the value in use by the code that it
/// interrupted leaves a note for that code instead.
///
/// # Invariants
///
/// `value` is borrowed only on `cpu`, and only while `in_use` is set.
pub(crate) struct CpuCell<T> {
    cpu: u32,
    in_use: AtomicBool,
    missed: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: By the invariant there is one borrow at a time, which may move the value between threads.
unsafe impl<T: Send> Sync for CpuCell<T> {}

impl<T> CpuCell<T> {
    pub(crate) fn new(cpu: CpuId, value: T) -> Self {
        Self {
            cpu: cpu.into(),
            in_use: AtomicBool::new(false),
            missed: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// Runs `work` on the value, unless it is in use or this is another CPU.
    #[inline(always)]
    pub(crate) fn try_with<R>(&self, on: OnCpu<'_>, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if on.id() != self.cpu {
            return None;
        }
        if self.in_use.load(Ordering::Relaxed) {
            self.missed.store(true, Ordering::Relaxed);
            return None;
        }
        // An NMI between the test and the store runs to its end, so it leaves the flag clear.
        self.in_use.store(true, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        // SAFETY: Only this CPU gets here. With interrupts off, only an NMI can come between, and
        // that finds `in_use` set. The fences keep the borrow inside the flag.
        let result = work(unsafe { &mut *self.value.get() });
        compiler_fence(Ordering::SeqCst);
        self.in_use.store(false, Ordering::Relaxed);
        Some(result)
    }

    /// Whether an NMI has found the value in use since the last call.
    pub(crate) fn take_missed(&self) -> bool {
        compiler_fence(Ordering::SeqCst);
        self.missed.swap(false, Ordering::Relaxed)
    }
}

/// What CPUID says on this CPU now.
pub(crate) fn processor() -> Processor {
    let mut processor = Processor::default();
    // SAFETY: The pointer is valid for the write.
    unsafe { c::ibs_describe_processor(&mut processor) };
    processor
}

/// The IBS capabilities that Linux's own driver uses, or 0 if that is not running.
pub(crate) fn builtin_ibs_capabilities() -> u32 {
    // SAFETY: It only returns a variable.
    unsafe { c::get_ibs_caps() }
}

/// The rate of the time-stamp counter, or 0 if Linux does not know it.
#[inline(always)]
pub(crate) fn tsc_khz() -> u32 {
    // SAFETY: The variable is always there, and an aligned read of it is whole.
    unsafe { (&raw const bindings::tsc_khz).read_volatile() }
}

/// Every CPU that could ever be online.
pub(crate) fn possible() -> impl Iterator<Item = CpuId> {
    (0..kernel::cpu::nr_cpu_ids()).filter_map(CpuId::from_u32)
}

pub(crate) fn is_online(cpu: CpuId) -> bool {
    // SAFETY: A `CpuId` is in range.
    unsafe { c::ibs_cpu_online(cpu.into()) }
}

/// The NUMA node of a CPU that has been online.
pub(super) fn node_of(cpu: CpuId) -> c_int {
    // SAFETY: A `CpuId` is in range.
    unsafe { c::ibs_cpu_node(cpu.into()) }
}

/// A number that an online CPU shares with the other threads of its core, and with no others.
pub(crate) fn core_of(cpu: CpuId) -> usize {
    // SAFETY: A `CpuId` is in range.
    unsafe { c::ibs_cpu_core(cpu.into()) as usize }
}

/// The first other online thread of the core of `cpu`.
pub(crate) fn first_sibling(cpu: CpuId) -> Option<CpuId> {
    if !is_online(cpu) {
        return None;
    }
    // SAFETY: A CPU that has been online has a sibling mask.
    CpuId::from_u32(unsafe { c::ibs_cpu_first_sibling(cpu.into()) })
}
