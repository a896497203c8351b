// SPDX-License-Identifier: GPL-2.0
/* The perf events that one of ours would keep off the hardware. Each `event` here is a CPU-wide one. */

#include <linux/perf_event.h>
#include <linux/sched/signal.h>

static bool is_wanted(struct perf_event *event)
{
	enum perf_event_state state = READ_ONCE(event->state);

	return state >= PERF_EVENT_STATE_INACTIVE ||
	       (state == PERF_EVENT_STATE_OFF && event->attr.enable_on_exec);
}

/*
 * This adds the events that it looks at to `steps`. The caller is in an RCU read-side section, by
 * which perf frees contexts and events.
 */
static bool context_has_rival(struct perf_event_context *context, struct perf_event *event,
			      unsigned int *steps)
{
	struct perf_event *other;

	list_for_each_entry_rcu(other, &context->event_list, event_entry) {
		++*steps;
		/* The driver's own events have a context for their callback, and take turns. */
		if (other->pmu != event->pmu || other->overflow_handler_context)
			continue;
		if (other->cpu != -1 && other->cpu != event->cpu)
			continue;
		if (is_wanted(other) && is_wanted(READ_ONCE(other->group_leader)))
			return true;
	}
	return false;
}

/* Whether an event of the whole CPU, or of a cgroup on it, wants the same PMU. */
bool ibs_cpu_has_rival(struct perf_event *event)
{
	unsigned int steps = 0;

	guard(rcu)();
	return context_has_rival(event->ctx, event, &steps);
}

/* The same for the tasks that may run on that CPU. `steps` counts threads and events. */
bool ibs_task_has_rival(struct perf_event *event, unsigned int *steps)
{
	struct task_struct *process, *thread;

	guard(rcu)();
	for_each_process_thread(process, thread) {
		struct perf_event_context *context = rcu_dereference(thread->perf_event_ctxp);

		++*steps;
		if (context && cpumask_test_cpu(event->cpu, &thread->cpus_mask) &&
		    context_has_rival(context, event, steps))
			return true;
	}
	return false;
}

/*
 * Whether flexible events are waiting for the PMU while none is on it. The first of them then does
 * not fit beside the pinned events, so its turn will never come. Interrupts must be off.
 */
bool ibs_pmu_is_blocked(struct perf_event *event)
{
	struct perf_cpu_pmu_context *cpu =
		container_of(event->pmu_ctx, struct perf_cpu_pmu_context, epc);
	struct perf_event_pmu_context *task;

	if (event->cpu != smp_processor_id())
		return false;
	task = cpu->task_epc ?: &cpu->epc;
	return (cpu->epc.rotate_necessary || task->rotate_necessary) &&
	       list_empty(&cpu->epc.flexible_active) && list_empty(&task->flexible_active);
}
