// SPDX-License-Identifier: GPL-2.0
/* The kernel's inline functions, macros and unbound structs, as functions for Rust. */

#include "helpers/compat.h"
#include "helpers.h"

#include "helpers/address_space.c"
#include "helpers/cgroup.c"
#include "helpers/cpu.c"
#include "helpers/deferred.c"
#include "helpers/file.c"
#include "helpers/module.c"
#include "helpers/own_pmu.c"
#include "helpers/perf.c"
#include "helpers/rivals.c"
#include "helpers/stack.c"
#include "helpers/task.c"
#include "helpers/task_hooks.c"
#include "helpers/thread_work.c"
