/* The channel believes nothing that the other side sends. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "jail.h"
#include "sandbox/channel.h"

struct ends {
	int near, far;
};

static struct ends open_ends(void)
{
	int fds[2];
	struct error err;
	ck_assert_int_eq(packet_pair(fds, &err), 0);
	return (struct ends){ fds[0], fds[1] };
}

static int count_open_fds(void)
{
	int count = 0;
	for (int fd = 0; fd < 256; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

/* Sends what channel_send() would not: any size, with any number of descriptors. */
static void send_raw(int fd, uint32_t kind, size_t size, size_t fd_count)
{
	struct message messages[2] = { { .kind = kind } };
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(32 * sizeof(int))];
	} control = { .space = { 0 } };
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
	for (size_t i = 0; i < fd_count; i++)
		memcpy(control.space + CMSG_LEN(i * sizeof(int)), &fd, sizeof(fd));

	struct iovec data = { messages, size };
	const struct msghdr packet = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = fd_count ? CMSG_SPACE(fd_count * sizeof(int)) : 0,
	};
	ck_assert_int_eq(sendmsg(fd, &packet, 0), (ssize_t)size);
}

START_TEST(a_message_arrives_whole_with_its_descriptors_closed_on_exec)
{
	const struct ends ends = open_ends();
	const struct message sent = { .kind = MESSAGE_EXITED, .exited.cpu_us = UINT64_MAX - 1 };
	const struct packet_fds given = { { ends.far, ends.far }, 2 };
	struct message got;
	struct packet_fds taken;
	struct error err;
	const int before = count_open_fds();

	ck_assert_int_eq(channel_send(ends.far, &sent, &given, &err), 0);
	ck_assert_int_eq(channel_receive(ends.near, &got, &taken, &err), 1);
	ck_assert_uint_eq(got.kind, MESSAGE_EXITED);
	ck_assert_uint_eq(got.exited.cpu_us, UINT64_MAX - 1);
	ck_assert_uint_eq(taken.count, 2);
	ck_assert_int_eq(fcntl(taken.fds[1], F_GETFD), FD_CLOEXEC);
	packet_close_fds(&taken);
	ck_assert_int_eq(count_open_fds(), before);
}
END_TEST

static const struct {
	uint32_t kind;
	size_t size, fd_count;
} malformed[] = {
	{ MESSAGE_READY, 1, 0 },
	{ MESSAGE_READY, sizeof(struct message) - 1, 1 },
	{ MESSAGE_READY, sizeof(struct message) + 1, 1 },
	{ 0, sizeof(struct message), 1 },
	{ 1000, sizeof(struct message), 0 },
	{ UINT32_MAX, sizeof(struct message), 1 },
	{ MESSAGE_READY, sizeof(struct message), 32 },
};

START_TEST(a_malformed_message_is_an_error_and_leaks_no_descriptor)
{
	const struct ends ends = open_ends();
	struct message got;
	struct packet_fds taken;
	struct error err;
	const int before = count_open_fds();

	send_raw(ends.far, malformed[_i].kind, malformed[_i].size, malformed[_i].fd_count);
	ck_assert_int_eq(channel_receive(ends.near, &got, &taken, &err), -1);
	ck_assert_ptr_nonnull(strstr(err.text, "malformed message"));
	ck_assert_int_eq(count_open_fds(), before);

	send_raw(ends.far, MESSAGE_READY, sizeof(struct message), 1);
	ck_assert_int_eq(channel_receive(ends.near, &got, &taken, &err), 1);
}
END_TEST

START_TEST(a_descriptor_that_nobody_expects_is_an_error)
{
	const struct ends ends = open_ends();
	struct message got;
	struct error err;
	const int before = count_open_fds();
	send_raw(ends.far, MESSAGE_GO, sizeof(struct message), 1);
	ck_assert_int_eq(channel_receive(ends.near, &got, NULL, &err), -1);
	ck_assert_int_eq(count_open_fds(), before);
	send_raw(ends.far, MESSAGE_GO, sizeof(struct message), 0);
	ck_assert_int_eq(channel_receive(ends.near, &got, NULL, &err), 1);
}
END_TEST

START_TEST(an_error_without_an_end_is_given_one)
{
	const struct ends ends = open_ends();
	struct message message;
	struct error err;
	memset(&message, 'x', sizeof(message));
	message.kind = MESSAGE_FAILED;
	ck_assert_int_eq(channel_send(ends.far, &message, NULL, &err), 0);
	ck_assert_int_eq(channel_receive(ends.near, &message, NULL, &err), 1);
	ck_assert_ptr_nonnull(memchr(message.error.text, '\0', sizeof(message.error.text)));
	ck_assert_ptr_nonnull(memchr(message.error.step, '\0', sizeof(message.error.step)));
}
END_TEST

START_TEST(the_last_words_of_a_peer_that_never_listened_come_before_the_end)
{
	const struct ends ends = open_ends();
	const struct message go = { .kind = MESSAGE_GO }, failed = { .kind = MESSAGE_FAILED };
	struct message got;
	struct error err;
	ck_assert_int_eq(channel_send(ends.near, &go, NULL, &err), 0);
	ck_assert_int_eq(channel_send(ends.far, &failed, NULL, &err), 0);
	close(ends.far);

	ck_assert_int_eq(channel_receive(ends.near, &got, NULL, &err), 1);
	ck_assert_uint_eq(got.kind, MESSAGE_FAILED);
	ck_assert_int_eq(channel_receive(ends.near, &got, NULL, &err), 0);
	ck_assert_int_eq(channel_send(ends.near, &go, NULL, &err), -1);
	ck_assert_int_eq(err.code, EPIPE);
}
END_TEST

void channel_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_message_arrives_whole_with_its_descriptors_closed_on_exec);
	tcase_add_loop_test(tests, a_malformed_message_is_an_error_and_leaks_no_descriptor, 0,
			    ARRAY_SIZE(malformed));
	tcase_add_test(tests, a_descriptor_that_nobody_expects_is_an_error);
	tcase_add_test(tests, an_error_without_an_end_is_given_one);
	tcase_add_test(tests, the_last_words_of_a_peer_that_never_listened_come_before_the_end);
}
