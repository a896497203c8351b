/* SPDX-License-Identifier: GPL-2.0 */
/* Tables of configurations that IBS_SET_CONFIG must refuse. */
#ifndef GUEST_REFUSALS_H
#define GUEST_REFUSALS_H

#include "session.h"

struct refused_config {
	const char *name;
	struct ibs_refusal refusal;
	struct ibs_config config;
};

#define REFUSED(field, min, max, step, ...) { #__VA_ARGS__, { #field, min, max, step }, { __VA_ARGS__ } }
/* A period for rows that are about something else. */
#define ANY_PERIOD .period = QUICK_PERIOD

static inline struct ibs_config get_config(int fd)
{
	struct ibs_config config = { .size = sizeof(config) };

	OK(ioctl(fd, IBS_GET_CONFIG, &config));
	return config;
}

static inline void check_refusal(const struct ibs_refusal *got, const struct ibs_refusal *expected)
{
	if (strcmp(got->field, expected->field))
		FAIL("'%s' was refused, not '%s'", got->field, expected->field);
	CHECK_EQ(got->min, expected->min);
	CHECK_EQ(got->max, expected->max);
	CHECK_EQ(got->step, expected->step);
}

static inline void check_refused(int fd, const struct refused_config *row)
{
	struct ibs_config before = get_config(fd), config = row->config, after;

	context("%s", row->name);
	config.size = sizeof(config);
	CHECK_ERRNO(ioctl(fd, IBS_SET_CONFIG, &config), EINVAL);
	check_refusal(&config.refusal, &row->refusal);
	after = get_config(fd);
	CHECK(!memcmp(&before, &after, sizeof(before)));
}

#endif
