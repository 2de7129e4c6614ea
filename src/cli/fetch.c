/* sbxrun fetch: one GET through the gate. Outside a jail, it runs itself inside one. */
#include <arpa/inet.h>
#include <stdio.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "gate/fetch/frames.h"
#include "plan/inside.h"
#include "policy/url.h"

/* Returns the exit status or -1, with an error unless that is 0. */
static int relay(FILE *answer, struct error *err)
{
	char block[16384];
	for (struct frame frame; fread(&frame, sizeof(frame), 1, answer) == 1;) {
		if (frame.is_ending && frame.size < sizeof(block) &&
		    fread(block, 1, frame.size, answer) == frame.size) {
			error_format(err, 0, "%.*s", (int)frame.size, block);
			return (int)frame.status;
		}
		for (size_t size;
		     (size = fread(block, 1, least(frame.size, sizeof(block)), answer));) {
			if (file_write_all(STDOUT_FILENO, block, size) < 0)
				return error_set(err, errno, "cannot write to stdout");
			frame.size -= (uint32_t)size;
		}
	}
	return error_set(err, 0, "the gate hung up");
}

/* Returns as relay() does. */
static int ask_gate(struct pool *pool, const char *text, struct error *err)
{
	struct url url;
	struct policy policy;
	if (inside_read_policy(pool, &policy, err) < 0)
		return -1;
	/* Where it can, the gate refuses a malformed URL itself, so that the report has it. */
	if (url_parse(pool, text, URL_REQUEST, &url, err) < 0 &&
	    (!policy.fetch.allow.count || strchr(text, '\n') || strlen(text) > URL_MAX))
		return -1;
	if (!policy.fetch.allow.count)
		return error_set(err, 0, "nothing may be fetched; --allow-fetch %s allows it",
				 text_shell_quote(pool, url_format(pool, &url)));
	const struct sockaddr_in gate = { .sin_family = AF_INET,
					  .sin_port = htons(NET_FETCH_PORT),
					  .sin_addr.s_addr = inet_addr(NET_GATE_ADDRESS) };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	FILE *answer;
	if (fd < 0 || connect(fd, (const struct sockaddr *)&gate, sizeof(gate)) < 0 ||
	    dprintf(fd, "%s\n", text) < 0 || !(answer = fdopen(fd, "r")))
		return error_set(err, errno, "cannot reach the gate");
	fd_take(&fd);
	const int status = relay(answer, err);
	fclose(answer);
	return status;
}

int fetch_main(struct pool *pool, struct options *options, struct error *err)
{
	if (options->operands.count != 1)
		return error_set(err, 0, "write sbxrun fetch [OPTION...] URL");
	const char *const url = options->operands.items[0];
	if (inside_is_jail() && !options->args[1]) {
		const int status = ask_gate(pool, url, err);
		if (status)
			command_refuse(pool, err);
		return status < 0 ? EXIT_REFUSED : status;
	}
	/* A fetch needs no task dir, so it works from any folder. It prints its own denials. */
	if (!options->box && !inside_is_jail())
		VECTOR_PUSH(pool, &options->settings, (struct setting){ "--task", "none" });
	if (url_parse(pool, url, URL_REQUEST, &(struct url){ 0 }, err) < 0)
		return -1;
	const char *const words[] = { INSIDE_PROGRAM, "fetch", url, NULL };
	const struct request request = { .style = CALL_NO_SHELL,
					 .hides_denials = true,
					 .words = words };
	return run_request(pool, options, request, NULL);
}
