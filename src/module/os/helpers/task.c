// SPDX-License-Identifier: GPL-2.0
/* Tasks, their ids and their credentials. */

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/security.h>

struct task_struct *ibs_current(void)
{
	return current;
}

void ibs_get_task(struct task_struct *task)
{
	get_task_struct(task);
}

/* The thread with the least id from `*number` on, which is moved past it. */
struct task_struct *ibs_get_next_task(struct pid_namespace *namespace, int *number)
{
	struct task_struct *task = NULL;
	struct pid *pid;

	cond_resched();
	guard(rcu)();
	while (!task && (pid = find_ge_pid(*number, namespace))) {
		*number = pid_nr_ns(pid, namespace) + 1;
		task = get_pid_task(pid, PIDTYPE_PID);
	}
	return task;
}

unsigned int ibs_task_cpu(struct task_struct *task)
{
	return task_cpu(task);
}

void ibs_put_task(struct task_struct *task)
{
	put_task_struct(task);
}

bool ibs_may_see_everything(void)
{
	return perfmon_capable() && !security_locked_down(LOCKDOWN_PERF);
}

bool ibs_current_is_dumpable(void)
{
	return owner_may_dump(current);
}

bool ibs_is_dumpable(struct task_struct *task)
{
	bool is_dumpable;

	task_lock(task);
	is_dumpable = owner_may_dump(task);
	task_unlock(task);
	return is_dumpable;
}

/* Waiting for the lock is unsafe: exec may be flushing a FUSE file. Landlock takes it too. */
bool ibs_is_dumpable_or_in_exec(struct task_struct *task)
{
	struct rw_semaphore *exec_lock = &task->signal->exec_update_lock;
	bool is_dumpable;

	if (!down_read_trylock(exec_lock))
		return task->in_execve || ibs_is_dumpable(task);
	is_dumpable = ibs_is_dumpable(task);
	up_read(exec_lock);
	return is_dumpable;
}

const struct cred *ibs_get_own_cred(void)
{
	return get_cred(current_real_cred());
}

const struct cred *ibs_get_cred(struct task_struct *task)
{
	return get_cred_rcu(rcu_dereference(task->real_cred));
}

void ibs_put_cred(const struct cred *cred)
{
	put_cred(cred);
}

struct pid_namespace *ibs_get_own_pid_ns(void)
{
	struct pid_namespace *namespace = task_active_pid_ns(current);

	return namespace ? get_pid_ns(namespace) : NULL;
}

void ibs_put_pid_ns(struct pid_namespace *namespace)
{
	put_pid_ns(namespace);
}

void ibs_get_pid(struct pid *pid)
{
	get_pid(pid);
}

int ibs_send_signal(struct task_struct *task, int signal, int cookie)
{
	struct kernel_siginfo info;

	clear_siginfo(&info);
	info.si_signo = signal;
	info.si_code = SI_QUEUE;
	info.si_int = cookie;
	return send_sig_info(signal, &info, task);
}
