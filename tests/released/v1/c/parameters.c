// SPDX-License-Identifier: GPL-2.0
/* The module's name and parameters. $IBS_MODULE is its file. */
#include <stdlib.h>
#include <sys/klog.h>
#include <sys/syscall.h>

#include "check.h"

static int reload(const char *parameters)
{
	const char *path = getenv("IBS_MODULE");
	int file;

	CHECK(path);
	OK(file = open(path, O_RDONLY));
	CHECK(syscall(SYS_delete_module, "ibs", 0) == 0 || errno == ENOENT);
	return syscall(SYS_finit_module, file, parameters, 0);
}

/* Linux only logs a parameter that a module does not have. */
static int has_logged(const char *text)
{
	enum { READ_ALL = 3 };
	static char log[8192];

	OK(klogctl(READ_ALL, log, sizeof(log) - 1));
	return strstr(log, text) != NULL;
}

CASE(module_parameters, AMD)
{
	struct ibs_info info;
	struct ibs_op op;
	int fd;

	OK(reload("op_record_size=120 max_sample_rate=54321 zen1_enable=1"));
	CHECK(!has_logged("ibs: unknown parameter"));
	fd = open_device(OP);
	EQUAL(info_of(fd).max_sample_rate, 54321);
	sample(fd, IBS_ENABLE_V1, 1);
	EQUAL(read(fd, &op, sizeof(op)), 120);
	OK(close(fd));

	FAILS(reload("op_record_size=112"), EINVAL);
	OK(reload(""));
	info = info_of(open_device(OP));
	CHECK(info.record_size == 104 && info.max_sample_rate == 100000);
}
