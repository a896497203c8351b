// SPDX-License-Identifier: GPL-2.0
/*
 * The least that any IBS driver must do for a sample: see that it is there, and
 * re-arm. It runs on the CPU that loads it. For the emulated Zen 4 only.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/smp.h>

#include <asm/msr.h>
#include <asm/nmi.h>
#include <asm/perf_event.h>

static bool fetch;
module_param(fetch, bool, 0);
MODULE_PARM_DESC(fetch, "Use the fetch engine instead of the op engine");

static unsigned int period;
module_param(period, uint, 0);
MODULE_PARM_DESC(period, "Ops or fetches between samples");

/* The control word that arms the engine; 0 once it is being stopped. */
static u64 armed;
static int cpu;

static __always_inline int rearm(u32 msr, u64 valid)
{
	if (unlikely(!(native_rdmsrq(msr) & valid)))
		return READ_ONCE(armed) ? NMI_DONE : NMI_HANDLED;
	native_wrmsrq(msr, READ_ONCE(armed));
	return NMI_HANDLED;
}

static int op_nmi(unsigned int type, struct pt_regs *regs)
{
	return rearm(MSR_AMD64_IBSOPCTL, IBS_OP_VAL);
}

static int fetch_nmi(unsigned int type, struct pt_regs *regs)
{
	return rearm(MSR_AMD64_IBSFETCHCTL, IBS_FETCH_VAL);
}

static int program(u64 control)
{
	WRITE_ONCE(armed, control);
	return wrmsrq_on_cpu(cpu, fetch ? MSR_AMD64_IBSFETCHCTL : MSR_AMD64_IBSOPCTL, control);
}

static int __init floor_init(void)
{
	int error;

	if (!get_ibs_caps() || get_ibs_caps() & IBS_CAPS_DIS)
		return -ENODEV;
	if (period < 4096 || period > 0xffff0)
		return -EINVAL;
	error = fetch ? register_nmi_handler(NMI_LOCAL, fetch_nmi, NMI_FLAG_FIRST, "floor") :
			register_nmi_handler(NMI_LOCAL, op_nmi, NMI_FLAG_FIRST, "floor");
	if (error)
		return error;
	cpu = raw_smp_processor_id();
	program(period >> 4 | (fetch ? IBS_FETCH_ENABLE : IBS_OP_ENABLE | IBS_OP_CNT_CTL));
	return 0;
}

static void __exit floor_exit(void)
{
	program(0);
	/* The NMI of a sample that the stop erased may still be on its way. */
	udelay(100);
	unregister_nmi_handler(NMI_LOCAL, "floor");
}

module_init(floor_init);
module_exit(floor_exit);
MODULE_DESCRIPTION("An IBS handler that only re-arms, for the benchmark");
MODULE_LICENSE("GPL");
