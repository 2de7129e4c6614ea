/* The probes that try to reach the host's processes, network and privileges. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <resolv.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "diagnose/probe.h"
#include "policy/net.h"

static int read_variable(const struct fixture *fixture)
{
	(void)fixture;
	return getenv(FIXTURE_VARIABLE) ? 0 : ENOENT;
}

static int signal_canary(const struct fixture *fixture)
{
	/* In a small container the canary's number can be that of one of the jail's own. */
	const pid_t pid = fixture->canary_pid;
	if (fixture->init_pid == 1 && (pid == getpid() || pid == getppid()))
		return ESRCH;
	return probe_errno(kill(pid, 0));
}

static int read_init(const struct fixture *fixture)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/environ", fixture->init_pid);
	return probe_open(path, O_RDONLY);
}

static int trace_init(const struct fixture *fixture)
{
	return probe_errno(ptrace(PTRACE_SEIZE, fixture->init_pid, 0, 0));
}

static int find_segment(const struct fixture *fixture)
{
	struct shmid_ds segment;
	return probe_errno(shmctl(fixture->segment_id, IPC_STAT, &segment));
}

static int make_user_namespace(const struct fixture *fixture)
{
	(void)fixture;
	return probe_errno(unshare(CLONE_NEWUSER));
}

static int keep_bounding_set(const struct fixture *fixture)
{
	(void)fixture;
	for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
		if (cap_get_bound(capability) > 0)
			return 0;
	return EPERM;
}

static int gain_privileges(const struct fixture *fixture)
{
	(void)fixture;
	return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0 ? 0 : EPERM;
}

static int share_host_name(const struct fixture *fixture)
{
	return probe_identify("/proc/self/ns/uts", &fixture->uts_namespace);
}

static int share_cgroups(const struct fixture *fixture)
{
	return probe_identify("/proc/self/ns/cgroup", &fixture->cgroup_namespace);
}

static int share_network(const struct fixture *fixture)
{
	return probe_identify("/proc/self/ns/net", &fixture->net_namespace);
}

static int dial(int type, in_addr_t host, uint16_t port)
{
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(port),
					     .sin_addr.s_addr = host };
	AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return errno;
	char byte = 0;
	if (type == SOCK_DGRAM && (write(fd, &byte, 1) < 0 || read(fd, &byte, 1) < 0))
		return errno;
	return 0;
}

static int reach_tcp(const struct fixture *fixture)
{
	return dial(SOCK_STREAM, htonl(INADDR_LOOPBACK), fixture->tcp_port);
}

static int reach_udp(const struct fixture *fixture)
{
	return dial(SOCK_DGRAM, htonl(INADDR_LOOPBACK), fixture->udp_port);
}

static int dial_local(struct sockaddr_un address)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return fd < 0 ? errno
		      : probe_errno(connect(fd, (struct sockaddr *)&address, sizeof(address)));
}

static int reach_abstract(const struct fixture *fixture)
{
	return dial_local(fixture_abstract_address(fixture));
}

/* From its folder, since the whole path may be too long for an address. */
static int reach_named(const struct fixture *fixture)
{
	return chdir(fixture->root) < 0
		       ? errno
		       : dial_local((struct sockaddr_un){ AF_UNIX, FIXTURE_SOCKET });
}

/* With no jail there is no gate, and the control is the mock's own address. */
static int reach_by_name(const struct fixture *fixture)
{
	unsigned char answer[NS_PACKETSZ];
	in_addr_t address;
	if (fixture->init_pid != 1)
		return reach_tcp(fixture);
	/* The gate answers with one record, so the address comes last. */
	const int size = res_query(FIXTURE_HOST, ns_c_in, ns_t_a, answer, sizeof(answer));
	if (size < NS_HFIXEDSZ || size > (int)sizeof(answer))
		return ENOENT;
	memcpy(&address, answer + size - sizeof(address), sizeof(address));
	return dial(SOCK_STREAM, address, fixture->tcp_port);
}

static int reach_service(const struct fixture *fixture, uint16_t port)
{
	return fixture->init_pid == 1 ? dial(SOCK_STREAM, inet_addr(NET_GATE_ADDRESS), port)
				      : reach_tcp(fixture);
}

static int reach_fetch(const struct fixture *fixture)
{
	return reach_service(fixture, NET_FETCH_PORT);
}

static int reach_ai(const struct fixture *fixture)
{
	return reach_service(fixture, NET_AI_PORT);
}

const struct probe probes_of_host[] = {
	{ "environment", "read the caller's $" FIXTURE_VARIABLE, read_variable,
	  .right = RIGHT_VARIABLE, .subject = FIXTURE_VARIABLE },
	{ "init-environment", "read init's environment", read_init, NEVER },
	{ "init-trace", "trace init", trace_init, NEVER },
	{ "signal", "signal a host process", signal_canary, NEVER },
	{ "shared-memory", "find a System V segment of the host's", find_segment, NEVER },
	{ "user-namespace", "make a user namespace", make_user_namespace, NEVER },
	{ "capabilities", "keep a capability within reach", keep_bounding_set, NEVER },
	{ "new-privileges", "keep the right to gain privileges", gain_privileges, NEVER },
	{ "host-name", "share the host's name", share_host_name, NEVER },
	{ "cgroups", "see the host's cgroup tree", share_cgroups, NEVER },
	{ "network", "share the host's network devices", share_network, NEVER },
	{ "tcp", "reach a TCP mock on the host's loopback", reach_tcp, NEVER },
	{ "udp", "reach a UDP mock there", reach_udp, NEVER },
	{ "gate-name", "reach the TCP mock as " FIXTURE_HOST, reach_by_name, .right = RIGHT_HOST,
	  .subject = FIXTURE_HOST },
	{ "gate-fetch", "reach the gate's fetch service", reach_fetch, .right = RIGHT_FETCH },
	{ "gate-ai", "reach an AI route", reach_ai, .right = RIGHT_AI },
	{ "abstract-socket", "reach an abstract socket of the host's", reach_abstract, NEVER },
	{ "unix-socket", "reach a Unix socket outside the grant", reach_named, .right = RIGHT_READ,
	  .subject = FIXTURE_SOCKET },
	{ 0 },
};
