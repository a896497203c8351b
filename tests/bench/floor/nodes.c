// SPDX-License-Identifier: GPL-2.0
/* The driver's device nodes with no driver behind them, to weigh what the kernel spends on them. */
#include <linux/cpumask.h>
#include <linux/device.h>
#include <linux/fs.h>
#include <linux/module.h>

static dev_t first;

static const char *engine(unsigned int minor)
{
	return minor % 2 ? "fetch" : "op";
}

static char *node_path(const struct device *device, umode_t *mode)
{
	unsigned int minor = MINOR(device->devt);

	return kasprintf(GFP_KERNEL, "cpu/%u/ibs/%s", minor / 2, engine(minor));
}

static const struct class class = { .name = "ibs", .devnode = node_path };

static void nodes_exit(void)
{
	for (unsigned int minor = 0; minor < 2 * nr_cpu_ids; minor++)
		device_destroy(&class, first + minor);
	class_unregister(&class);
	unregister_chrdev_region(first, 2 * nr_cpu_ids);
}

static int __init nodes_init(void)
{
	int error = alloc_chrdev_region(&first, 0, 2 * nr_cpu_ids, "cpu/ibs");

	if (error)
		return error;
	error = class_register(&class);
	if (error) {
		unregister_chrdev_region(first, 2 * nr_cpu_ids);
		return error;
	}
	for (unsigned int minor = 0; minor < 2 * nr_cpu_ids && !error; minor++)
		error = PTR_ERR_OR_ZERO(device_create(&class, NULL, first + minor, NULL,
						      "ibs_%s_%u", engine(minor), minor / 2));
	if (error)
		nodes_exit();
	return error;
}

module_init(nodes_init);
module_exit(nodes_exit);
MODULE_DESCRIPTION("Bare device nodes, for the benchmark");
MODULE_LICENSE("GPL");
