/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MACHINE_INIT_H
#define MACHINE_INIT_H

/* Logs what failed and why, and stops the machine without an exit status. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Makes the host's files the root, with the guest's own file systems on top. */
void enter_host_root(const char *checkout, const char *writable);

/*
 * Both run a command to its end, kill what it left behind, and return its wait status.
 * The first copies its output to the host; the second gives it the terminal.
 */
int run_command(char **arguments, char **environment);
int run_on_terminal(char **arguments, char **environment);

/* Starts a thread that lists all others in the kernel log, once a byte arrives on PORT_HANG. */
void watch_for_hang(void);

/* Opens the virtio port of that number, as scripts/lib/vm-qemu.sh sets them up. */
enum port { PORT_STDOUT = 1, PORT_STDERR, PORT_STATUS, PORT_HANG };
int open_port(enum port port);

#endif
