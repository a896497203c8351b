// SPDX-License-Identifier: GPL-2.0
/* The module's parameters and log, and its notice of sleep. */

#include <linux/module.h>
#include <linux/ratelimit.h>
#include <linux/reboot.h>
#include <linux/suspend.h>

static struct ibs_parameters parameters = {
	.op_record_size = 104,
	.max_sample_rate = 100000,
	.max_cpu_percent = 25,
};

module_param_named(op_record_size, parameters.op_record_size, uint, 0);
MODULE_PARM_DESC(op_record_size,
		 "Bytes in an op record at open: 104, or 120 for the ParCoreLab header");
module_param_named(max_sample_rate, parameters.max_sample_rate, uint, 0);
MODULE_PARM_DESC(max_sample_rate,
		 "Samples a second that one device may take before it is throttled");
module_param_named(max_cpu_percent, parameters.max_cpu_percent, uint, 0);
MODULE_PARM_DESC(max_cpu_percent,
		 "Percent of a CPU's time that one IBS engine's handler may take before it is throttled");
module_param_named(zen1_enable, parameters.zen1_enable, bool, 0);
MODULE_PARM_DESC(zen1_enable,
		 "Set undocumented MSR bits to turn on IBS where Zen 1 firmware hides it");

void ibs_get_parameters(struct ibs_parameters *copy)
{
	*copy = parameters;
}

bool ibs_ratelimit(void)
{
	static DEFINE_RATELIMIT_STATE(state, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

	return __ratelimit(&state);
}

static void (*on_resume)(void);

static void resume_boot_cpu(void)
{
	on_resume();
}

DEFINE_RESUME_HOOK(resume_hook, resume_boot_cpu);

void ibs_register_resume(void (*resume)(void))
{
	on_resume = resume;
	register_syscore(&resume_hook);
}

void ibs_unregister_resume(void)
{
	unregister_syscore(&resume_hook);
}

bool ibs_pm_goes_to_sleep(unsigned long event)
{
	return event == PM_SUSPEND_PREPARE || event == PM_HIBERNATION_PREPARE ||
	       event == PM_RESTORE_PREPARE;
}

bool ibs_pm_has_woken(unsigned long event)
{
	return event == PM_POST_SUSPEND || event == PM_POST_HIBERNATION || event == PM_POST_RESTORE;
}

int ibs_register_pm_notifier(struct notifier_block *block)
{
	return register_pm_notifier(block);
}

void ibs_unregister_pm_notifier(struct notifier_block *block)
{
	unregister_pm_notifier(block);
}
