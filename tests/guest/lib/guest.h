/* SPDX-License-Identifier: GPL-2.0 */
/* All that a guest test needs. */
#ifndef GUEST_H
#define GUEST_H

#include <poll.h>
#include <sys/ioctl.h>

#include <model.h>

#include "device.h"
#include "harness.h"
#include "system.h"
#include "workloads.h"

#endif
