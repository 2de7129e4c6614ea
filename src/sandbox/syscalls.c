#include "sandbox/syscalls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/stat.h>

/*
 * Left out on purpose, so that runtimes fall back to older calls: clone3 and openat2 (a filter
 * cannot read their arguments), fchmodat2, and io_uring (its operations pass no filter).
 */
const char *const syscalls_allowed[] = {
	/* Files. */
	"access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
	"faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync "
	"flock "
	"fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link "
	"linkat "
	"lseek lstat mkdir mkdirat mknod mknodat name_to_handle_at newfstatat open openat pipe "
	"pipe2 "
	"pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv "
	"rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink symlinkat sync "
	"sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes vmsplice "
	"write writev",
	"fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr "
	"lremovexattr lsetxattr removexattr setxattr",
	/* Waiting for events. */
	"epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
	"futex futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel "
	"io_destroy io_getevents io_pgetevents io_setup io_submit poll ppoll pselect6 select",
	/* Memory. */
	"brk get_mempolicy madvise map_shadow_stack mbind membarrier memfd_create mincore mlock "
	"mlock2 "
	"mlockall mmap mprotect mremap mseal msync munlock munlockall munmap pkey_alloc pkey_free "
	"pkey_mprotect remap_file_pages set_mempolicy",
	/* Processes, and debugging those in the jail. */
	"arch_prctl clone execve execveat exit exit_group fork get_robust_list getcpu getpgid "
	"getpgrp "
	"getpid getppid getpriority getrlimit getrusage getsid gettid ioprio_get ioprio_set kcmp "
	"personality pidfd_getfd pidfd_open prctl prlimit64 process_vm_readv process_vm_writev "
	"ptrace "
	"rseq set_robust_list set_tid_address setpgid setpriority setrlimit setsid unshare vfork "
	"wait4 "
	"waitid",
	"sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr "
	"sched_getparam "
	"sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
	"sched_setscheduler sched_yield",
	/* Ids, which cannot change, and confining oneself further. */
	"capget capset getegid geteuid getgid getgroups getresgid getresuid getuid "
	"landlock_add_rule "
	"landlock_create_ruleset landlock_restrict_self seccomp setfsgid setfsuid setgid setgroups "
	"setregid setresgid setresuid setreuid setuid",
	/* Signals and time. */
	"alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep "
	"pause "
	"pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask "
	"rt_sigqueueinfo "
	"rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack "
	"signalfd "
	"signalfd4 tgkill time timer_create timer_delete timer_getoverrun timer_gettime "
	"timer_settime "
	"timerfd_create timerfd_gettime timerfd_settime times tkill",
	/* Sockets and IPC, all within the jail's namespaces. */
	"accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
	"recvmsg sendmmsg sendmsg sendto setsockopt shutdown socket socketpair",
	"mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget "
	"msgrcv "
	"msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget",
	"getrandom sysinfo uname",
	NULL,
};

const char *const syscalls_dangerous[] = {
	"chroot fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_by_handle_at "
	"open_tree pivot_root setns umount2",
	"add_key bpf fanotify_init keyctl perf_event_open request_key userfaultfd",
	"delete_module finit_module init_module kexec_file_load kexec_load",
	"acct adjtimex clock_adjtime clock_settime ioperm iopl modify_ldt quotactl quotactl_fd "
	"reboot "
	"setdomainname sethostname settimeofday swapoff swapon syslog vhangup",
	NULL,
};

/* clang-format off */
/* The kernel reads only the low half of an int, so a test for equality must ignore the rest. */
#define IS(index, value) { ARGUMENT_MASKED, index, value, UINT32_MAX }
#define HAS(index, bits) { ARGUMENT_MASKED, index, bits, bits }
#define IS_NOT(index, value) { ARGUMENT_IS_NOT, index, value, 0 }
#define BLOCK(index, first, count) { ARGUMENT_MASKED, index, first, UINT32_MAX - ((count) - 1) }

/* All ones only asks for the current personality. */
#define PERSONALITY(bit) { "personality", .tests = { { ARGUMENT_MASKED, 0, bit, (bit) | 0x80000000U } } }

#define SETS_ID(name, mode) { name, .tests = { HAS(mode, S_ISUID) } }, { name, .tests = { HAS(mode, S_ISGID) } }

/* Without one of these flags the mode is whatever was in the register. */
#define OPENS_WITH(name, flags, flag) \
	{ name, .tests = { HAS(flags, flag), HAS((flags) + 1, S_ISUID) } }, \
	{ name, .tests = { HAS(flags, flag), HAS((flags) + 1, S_ISGID) } }
#define OPENS_SET_ID(name, flags) \
	OPENS_WITH(name, flags, O_CREAT), OPENS_WITH(name, flags, O_TMPFILE & ~O_DIRECTORY)

const struct syscall_exception syscalls_exceptions[] = {
	{ "clone", .tests = { HAS(0, CLONE_NEWUSER) } },
	{ "unshare", .tests = { HAS(0, CLONE_NEWUSER) } },
	{ "ioctl", .tests = { IS(1, TIOCSTI) } },
	{ "ioctl", .tests = { IS(1, TIOCLINUX) } },
	{ "ioctl", .tests = { IS(1, TIOCSETD) } },
	PERSONALITY(READ_IMPLIES_EXEC),
	PERSONALITY(MMAP_PAGE_ZERO),
	/* Every family but UNIX (1), INET (2), INET6 (10) and route netlink (16). */
	{ "socket", .tests = { IS(0, 3) } },
	{ "socket", .tests = { BLOCK(0, 4, 4) } },
	{ "socket", .tests = { BLOCK(0, 8, 2) } },
	{ "socket", .tests = { IS(0, 11) } },
	{ "socket", .tests = { BLOCK(0, 12, 4) } },
	{ "socket", .tests = { IS(0, AF_NETLINK), IS_NOT(2, NETLINK_ROUTE) } },
	{ "socket", .tests = { { ARGUMENT_ABOVE, 0, AF_NETLINK, 0 } } },
	{ "socketpair", .tests = { IS_NOT(0, AF_UNIX) } },
	{ .name = NULL },
};

const struct syscall_exception syscalls_fixed_exceptions[] = {
	SETS_ID("chmod", 1),
	SETS_ID("fchmod", 1),
	SETS_ID("fchmodat", 2),
	SETS_ID("creat", 1),
	SETS_ID("mknod", 1),
	SETS_ID("mknodat", 2),
	OPENS_SET_ID("open", 1),
	OPENS_SET_ID("openat", 2),
	/* Init has the command's uid, so the kernel would let the command lower its limits. */
	{ "prlimit64", .tests = { IS(0, 1), IS_NOT(2, 0) } },
	/*
	 * The kernel refuses a second listener only while init's is open, and that closes a moment
	 * before the jail dies. The newer one could let every denied call go on.
	 */
	{ "seccomp", .tests = { HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) }, .code = EBUSY },
	{ .name = NULL },
};
/* clang-format on */
