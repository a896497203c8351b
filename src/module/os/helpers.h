/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the module needs from C and the `kernel` crate does not bind. bindgen reads
 * this file, and helpers.c checks it against the kernel's own declarations, so it
 * includes nothing.
 */
#ifndef IBS_HELPERS_H
#define IBS_HELPERS_H

struct callback_head;
struct cdev;
struct cgroup;
struct cred;
struct delayed_work;
struct file;
struct file_operations;
struct hrtimer;
struct irq_work;
struct kthread_work;
struct mem_cgroup;
struct notifier_block;
struct page;
struct perf_event;
struct perf_sample_data;
struct pid;
struct pid_namespace;
struct poll_table_struct;
struct pt_regs;
struct task_struct;
struct vm_area_struct;
struct wait_queue_entry;
struct wait_queue_head;
struct work_struct;

/* Exported by the kernel. */
void cdev_del(struct cdev *cdev);
int check_tsc_unstable(void);
unsigned int get_ibs_caps(void);
int setup_APIC_eilvt(unsigned char offset, unsigned char vector, unsigned char mode,
		     unsigned char mask);
_Bool irq_work_queue(struct irq_work *work);
void irq_work_sync(struct irq_work *work);
unsigned long long ktime_get_raw_fast_ns(void);
void kthread_flush_work(struct kthread_work *work);
void perf_event_enable(struct perf_event *event);
void perf_event_disable(struct perf_event *event);
int perf_event_period(struct perf_event *event, unsigned long long period);
int perf_event_release_kernel(struct perf_event *event);
unsigned long long perf_event_read_value(struct perf_event *event, unsigned long long *enabled,
					 unsigned long long *running);
int register_reboot_notifier(struct notifier_block *block);
int unregister_reboot_notifier(struct notifier_block *block);
void vfree(const void *memory);

/* The kernel's constants, which helpers.c asserts. */
#define IBS_EX_TYPE_WRMSR	8
#define IBS_EX_TYPE_RDMSR	9
#define IBS_EILVT_FIXED		0
#define IBS_EILVT_NMI		4
#define IBS_EVENT_STATE_ERROR	-2
#define IBS_EVENT_STATE_ACTIVE	1
#define IBS_PERF_TYPE_RAW	4
#define IBS_EFLAGS_EXACT	8
#define IBS_IRQ_WORK_WORDS	4
#define IBS_KTHREAD_WORK_WORDS	5
#define IBS_POLLIN		0x01
#define IBS_POLLPRI		0x02
#define IBS_POLLHUP		0x10
#define IBS_POLLRDNORM		0x40

/* Where `current_task` and `cpu_number` are in the per-CPU variables that hold them. */
#define IBS_CURRENT_TASK_OFFSET	0
#ifdef HAVE_pcpu_hot
#define IBS_CPU_NUMBER_OFFSET	12
#else
#define IBS_CPU_NUMBER_OFFSET	0
#endif

struct ibs_parameters {
	unsigned int op_record_size, max_sample_rate, max_cpu_percent;
	_Bool zen1_enable;
};

void ibs_get_parameters(struct ibs_parameters *copy);

struct ibs_processor {
	unsigned int family, model, stepping;
	unsigned int ibs_capabilities, pebs_format;
	_Bool is_amd, is_intel, is_guest, has_ibs, has_pebs, perf_knows_dis;
};

void ibs_describe_processor(struct ibs_processor *processor);
unsigned int ibs_nr_cpu_ids(void);
int ibs_run_on(unsigned int cpu, void (*run)(void *call), void *call);
_Bool ibs_cpu_online(unsigned int cpu);
_Bool ibs_cpu_present(unsigned int cpu);
int ibs_cpu_node(unsigned int cpu);
unsigned int ibs_cpu_core(unsigned int cpu);
unsigned int ibs_cpu_first_sibling(unsigned int cpu);
int ibs_read_msr(unsigned int msr, unsigned long long *value);
int ibs_write_msr(unsigned int msr, unsigned long long value);

int ibs_register_nmi(int (*handler)(unsigned int type, struct pt_regs *regs));
void ibs_unregister_nmi(void);
void ibs_set_nmi_state(unsigned int cpu, const void *state);
struct pt_regs *ibs_interrupted_regs(void);
_Bool ibs_interrupted_an_interrupt(void);
void ibs_register_resume(void (*resume)(void));
void ibs_unregister_resume(void);
_Bool ibs_pm_goes_to_sleep(unsigned long event);
_Bool ibs_pm_has_woken(unsigned long event);
int ibs_register_pm_notifier(struct notifier_block *block);
void ibs_unregister_pm_notifier(struct notifier_block *block);

void ibs_init_hard_irq_work(struct irq_work *work, void (*run)(struct irq_work *work));
int ibs_start_worker(void);
void ibs_stop_worker(void);
void ibs_init_kthread_work(struct kthread_work *work, void (*run)(struct kthread_work *work));
void ibs_queue_kthread_work(struct kthread_work *work);
void ibs_end_task_work(void);
void ibs_wait_for_task_work(void);
void ibs_init_timer(struct hrtimer *timer);
void ibs_start_timer(struct hrtimer *timer, long long nanoseconds);
void ibs_init_work(struct work_struct *work, void (*run)(struct work_struct *work));
void ibs_queue_work(struct work_struct *work);
void ibs_init_delayed_work(struct delayed_work *work, void (*run)(struct work_struct *work));
void ibs_queue_delayed_work(struct delayed_work *work, unsigned int milliseconds);
void ibs_init_wait_queue(struct wait_queue_head *queue);
void ibs_init_waiter(struct wait_queue_entry *entry);
_Bool ibs_wait_killably(struct wait_queue_entry *entry, unsigned int milliseconds);
_Bool ibs_wait_queue_active(struct wait_queue_head *queue);
void ibs_rcu_read_lock(void);
void ibs_rcu_read_unlock(void);
_Bool ibs_ratelimit(void);

struct cdev *ibs_add_cdev(const struct file_operations *operations, unsigned int first,
			  unsigned int count);
_Bool ibs_may_block(struct file *file);
void ibs_poll_wait(struct file *file, struct wait_queue_head *queue,
		   struct poll_table_struct *table);
struct page *ibs_allocate_page(int node);
void *ibs_map_pages(struct page **pages, unsigned int count);
unsigned long ibs_copy_to_user(void *to, const void *from, unsigned long size);
unsigned long ibs_copy_from_user(void *to, const void *from, unsigned long size);
unsigned long ibs_area_page_offset(struct vm_area_struct *area);
void ibs_keep_area_from_children(struct vm_area_struct *area);
int ibs_fill_area(struct vm_area_struct *area, const void *pages, unsigned long size);

struct task_struct *ibs_current(void);
void ibs_get_task(struct task_struct *task);
struct task_struct *ibs_get_next_task(struct pid_namespace *namespace, int *number);
unsigned int ibs_task_cpu(struct task_struct *task);
void ibs_put_task(struct task_struct *task);
_Bool ibs_may_see_everything(void);
_Bool ibs_current_is_dumpable(void);
_Bool ibs_is_dumpable(struct task_struct *task);
_Bool ibs_is_dumpable_or_in_exec(struct task_struct *task);
const struct cred *ibs_get_own_cred(void);
const struct cred *ibs_get_cred(struct task_struct *task);
void ibs_put_cred(const struct cred *cred);
struct pid_namespace *ibs_get_own_pid_ns(void);
void ibs_put_pid_ns(struct pid_namespace *namespace);
void ibs_get_pid(struct pid *pid);
int ibs_send_signal(struct task_struct *task, int signal, int cookie);

_Bool ibs_takes_thread_work(struct task_struct *task, _Bool may_be_exiting);
void ibs_add_thread_work(struct task_struct *task, struct callback_head *head,
			 void (*run)(struct callback_head *head));
_Bool ibs_cancel_thread_work(struct task_struct *task, struct callback_head *head);
void ibs_flush_thread_interrupts(void);

/* Each is called in the task that has started another, has run a new program or is exiting. */
struct ibs_task_hooks {
	void (*fork)(struct ibs_task_hooks *hooks, struct task_struct *child);
	void (*start_worker)(struct ibs_task_hooks *hooks);	/* of io_uring or vhost */
	void (*exec)(struct ibs_task_hooks *hooks);
	void (*exit)(struct ibs_task_hooks *hooks);
};

int ibs_register_task_hooks(struct ibs_task_hooks *hooks);
void ibs_unregister_task_hooks(struct ibs_task_hooks *hooks);

struct cgroup *ibs_get_cgroup(int descriptor);
void ibs_put_cgroup(struct cgroup *cgroup);
_Bool ibs_cgroup_has_task(struct cgroup *cgroup, struct task_struct *task);
struct mem_cgroup *ibs_get_own_memcg(void);
void ibs_put_memcg(struct mem_cgroup *memcg);
struct mem_cgroup *ibs_set_active_memcg(struct mem_cgroup *memcg);

/* What is mapped at an address. `end` is 0 if nothing is. */
struct ibs_mapping {
	unsigned long long start, end, offset, file_size, device, inode;
	long long modified_ns;
	struct file *file;	/* a reference, or NULL */
	/* The address space's count of changes: now, and when this mapping was last changed. */
	unsigned int changes, changed_at;
	_Bool is_readable, is_writable, is_executable, is_shared, may_be_program;
	unsigned char name[96];	/* of a mapping without a file */
};

int ibs_find_mapping(struct task_struct *task, unsigned long address, struct ibs_mapping *mapping);
long ibs_file_path(struct file *file, unsigned char *buffer, int size);
unsigned long ibs_read_file(struct file *file, unsigned char *buffer, unsigned long size,
			    unsigned long long position, _Bool may_block);
void ibs_put_file(struct file *file);
long ibs_next_code(struct task_struct *task, unsigned long address, unsigned int *changes);
long ibs_keep_code(unsigned long long *numbers, unsigned long count);
unsigned int ibs_own_mapping_count(void);

struct ibs_stack_limits {
	unsigned short max_frames, copy_words;
	_Bool frame_pointers, kernel_frames;
};

struct ibs_taken_stack {
	unsigned long words;
	unsigned long long user_ip;	/* the first user frame, or 0 */
};

struct ibs_taken_stack ibs_take_stack(const struct pt_regs *regs, unsigned long long *words,
				      const struct ibs_stack_limits *limits);
_Bool ibs_take_own_stack(unsigned long long *words, const struct ibs_stack_limits *limits);

/* The members of perf_event_attr that the module sets. */
struct ibs_perf_request {
	unsigned long long config, config1, period;
	unsigned int pmu, precise_ip;
	struct perf_event *auxiliary;	/* if set, it must outlive the new event */
	_Bool exclude_user, exclude_kernel, exclude_host, exclude_guest;
	_Bool pinned, disabled, inherit;
	_Bool has_switch_hook;	/* only for the module's own PMUs */
};

/* The members of perf_sample_data that it reads. */
struct ibs_perf_sample {
	unsigned long long config, address, data_source, weight, transaction;
	_Bool has_data_source, has_transaction, is_exact;
};

typedef void (*ibs_overflow_t)(struct perf_event *event, struct perf_sample_data *data,
			       struct pt_regs *regs);

/* The start of the context of an event that has it. It is called with interrupts off. */
struct ibs_switch_hook {
	void (*switched)(struct ibs_switch_hook *hook, struct perf_event *event, _Bool on);
};

int ibs_register_own_pmu(_Bool is_fetch);
void ibs_allow_own_engines(_Bool allowed);
void ibs_unregister_own_pmu(_Bool is_fetch);
int ibs_find_pmu(const char *name);
struct perf_event *ibs_create_event(const struct ibs_perf_request *request, int cpu,
				    struct task_struct *task, ibs_overflow_t overflow,
				    void *context);
void *ibs_event_context(struct perf_event *event);
void *ibs_active_event_context(struct perf_event *event);
unsigned long long ibs_event_period(struct perf_event *event);
long long ibs_event_last_contended(struct perf_event *event);
_Bool ibs_cpu_has_rival(struct perf_event *event);
_Bool ibs_task_has_rival(struct perf_event *event, unsigned int *steps);
_Bool ibs_pmu_is_blocked(struct perf_event *event);
const int *ibs_event_state(struct perf_event *event);
_Bool ibs_event_is_stopped(struct perf_event *event);
void ibs_read_sample(struct perf_event *event, struct perf_sample_data *data,
		     struct pt_regs *regs, struct ibs_perf_sample *sample);

#endif /* IBS_HELPERS_H */
