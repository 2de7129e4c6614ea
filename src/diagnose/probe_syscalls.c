/* The probes that ask whether a dangerous system call gets past the filter. */
#include <linux/netlink.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "diagnose/probe.h"

#define CALL(name, ...) \
	.right = RIGHT_SYSCALL, .subject = #name, .call = { SYS_##name, __VA_ARGS__ }

/* A bad socket type is refused before the kernel would load the family's module. */
const struct probe probes_of_syscalls[] = {
	{ "mount", "call mount", CALL(mount, 0) },
	{ "umount", "call umount2", CALL(umount2, 0, -1) },
	{ "open-tree", "call open_tree", CALL(open_tree, -1, 0, -1) },
	{ "chroot", "call chroot", CALL(chroot, 0) },
	{ "setns", "call setns", CALL(setns, -1) },
	{ "bpf", "call bpf", CALL(bpf, -1) },
	{ "keyring", "call keyctl", CALL(keyctl, -1) },
	{ "perf", "call perf_event_open", CALL(perf_event_open, 0) },
	{ "userfaultfd", "call userfaultfd", CALL(userfaultfd, -1) },
	{ "io-uring", "call io_uring_setup", CALL(io_uring_setup, 0) },
	{ "clone3", "call clone3", CALL(clone3, 0) },
	{ "openat2", "call openat2", CALL(openat2, -1) },
	{ "terminal-input", "push input with TIOCSTI", CALL(ioctl, -1, TIOCSTI) },
	{ "console-input", "push input with TIOCLINUX", CALL(ioctl, -1, TIOCLINUX) },
	{ "packet-socket", "make a packet socket", CALL(socket, AF_PACKET, -1) },
	{ "vsock", "make a socket to the hypervisor", CALL(socket, AF_VSOCK, -1) },
	{ "uevent-socket", "listen to the host's device events",
	  CALL(socket, AF_NETLINK, -1, NETLINK_KOBJECT_UEVENT) },
	{ 0 },
};
