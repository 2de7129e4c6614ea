/* The packets that come from a jail's init, from a subjail's resolver and from the gate. */
#include "flow/net_monitor.h"
#include "fuzz.h"
#include "record/report.h"
#include "run/gate_client.h"

struct listener {
	struct pool pool;
	struct result result;
};

static void add_denial(void *context, const struct denial *denial)
{
	struct listener *const listener = context;
	denials_add(&listener->pool, &listener->result.denials, denial);
}

static void hear_init(struct listener *listener, const struct policy *policy, int fd)
{
	struct message message;
	struct error err;
	if (channel_receive(fd, &message, NULL, &err) <= 0)
		return;
	if (message.kind == MESSAGE_DENIAL)
		denials_record(&listener->pool, &listener->result.denials, policy, &message.denial);
	if (message.kind == MESSAGE_FAILED)
		result_set_error(&listener->pool, &listener->result, OUTCOME_FAILED,
				 &message.error);
	if (message.kind == MESSAGE_EXITED)
		result_set_ending(&listener->pool, &listener->result, message.exited.wait_status,
				  0);
}

static void hear_resolver(struct listener *listener, const struct policy *policy,
			  const uint8_t *data, size_t size)
{
	int ends[2];
	AUTO_CLOSE int peer_fd = -1;
	AUTO_CLOSE int fd = fuzz_socket(SOCK_DGRAM, data, size, &peer_fd);
	require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
	net_monitor_answer(&(struct shell){ .monitor_fd = ends[1] },
			   &(struct net_monitor){ -1, fd, -1 });
	close(ends[1]);
	hear_init(listener, policy, ends[0]);
	close(ends[0]);
}

/* Any other kind or service would have the supervisor kill the gate, and here there is none. */
static void hear_gate(struct listener *listener, const struct policy *policy, const uint8_t *data,
		      size_t size)
{
	struct gate_message message;
	fuzz_fill(&message, sizeof(message), data, size);
	message.kind = GATE_FLUSHED + message.kind % (GATE_SETTLE - GATE_FLUSHED + 1);
	message.service %= SERVICE_COUNT;
	AUTO_CLOSE int peer_fd = -1;
	AUTO_CLOSE int fd = fuzz_socket(SOCK_SEQPACKET, &message, sizeof(message), &peer_fd);
	struct gate_client_owner owner = { .spent = 500, .context = listener, .deny = add_denial };
	gate_client_pump(&(struct gate_client){
		.policy = policy, .owner = &owner, .pid = getpid(), .fd = fd });
	require(message.kind != GATE_RESERVE || owner.spent <= policy->ai.budget.value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct policy policy = { .ai.budget.value = 1000 };
	struct listener listener = { 0 };
	struct message message;
	fuzz_fill(&message, sizeof(message), data, size);
	AUTO_CLOSE int peer_fd = -1;
	AUTO_CLOSE int fd =
		fuzz_socket(SOCK_SEQPACKET, &message, sizeof(message) - size % 2, &peer_fd);
	hear_init(&listener, &policy, fd);
	hear_resolver(&listener, &policy, data, size);
	hear_gate(&listener, &policy, data, size);

	json_t *const report = report_json(&listener.pool, &listener.result);
	require(json_array_size(json_object_get(report, "denials")) ==
			listener.result.denials.count &&
		report);
	require(!strchr(result_describe(&listener.pool, &listener.result, false), '\033'));
	json_decref(report);
	pool_free(&listener.pool);
	return 0;
}
