/* sbxrun fetch: one GET through the gate. Outside a jail, it runs itself inside one. */
#include <arpa/inet.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "gate/fetch/frames.h"
#include "plan/inside.h"
#include "policy/url.h"

static bool read_exactly(FILE *answer, void *data, size_t size)
{
	return fread(data, 1, size, answer) == size;
}

/* Returns the exit status, with an error if that is not 0. */
static int relay(FILE *answer, struct error *err)
{
	char block[16384];
	for (struct frame frame; read_exactly(answer, &frame, sizeof(frame));) {
		if (frame.is_ending && frame.size < sizeof(block) &&
		    read_exactly(answer, block, frame.size)) {
			error_format(err, 0, "%.*s", (int)frame.size, block);
			return (int)frame.status;
		}
		for (size_t size; frame.size; frame.size -= (uint32_t)size) {
			size = fread(block, 1,
				     frame.size < sizeof(block) ? frame.size : sizeof(block),
				     answer);
			if (!size)
				break;
			if (file_write_all(STDOUT_FILENO, block, size) < 0) {
				error_format(err, errno, "cannot write to stdout");
				return EXIT_REFUSED;
			}
		}
	}
	error_format(err, 0, "the gate hung up");
	return EXIT_REFUSED;
}

static int ask_gate(struct pool *pool, const char *text, struct error *err)
{
	struct url url;
	struct policy policy;
	if (inside_read_policy(pool, &policy, err) < 0)
		return EXIT_REFUSED;
	/* Where it can, the gate refuses a malformed URL itself, so that the report has it. */
	if (url_parse(pool, text, URL_REQUEST, &url, err) < 0 &&
	    (!policy.fetch.allow.count || strchr(text, '\n') || strlen(text) > URL_MAX))
		return EXIT_REFUSED;
	if (!policy.fetch.allow.count) {
		error_format(err, 0, "nothing may be fetched; --allow-fetch %s allows it",
			     text_shell_quote(pool, url_format(pool, &url)));
		return EXIT_REFUSED;
	}
	const struct sockaddr_in gate = { .sin_family = AF_INET,
					  .sin_port = htons(NET_FETCH_PORT),
					  .sin_addr.s_addr = inet_addr(NET_GATE_ADDRESS) };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	FILE *const answer =
		fd < 0 || connect(fd, (const struct sockaddr *)&gate, sizeof(gate)) < 0 ||
				dprintf(fd, "%s\n", text) < 0
			? NULL
			: fdopen(fd, "r");
	if (!answer) {
		error_format(err, errno, "cannot reach the gate");
		return EXIT_REFUSED;
	}
	fd_take(&fd);
	const int status = relay(answer, err);
	fclose(answer);
	return status;
}

int fetch_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct error err;
	bool is_sound = options_parse(pool, args, OPTIONS_OPERANDS, &options, &err) == 0;
	if (is_sound && (options.help || options.version))
		return options.help ? help_print(pool) : help_print_version();
	if (is_sound && options.operands.count != 1)
		is_sound = error_set(&err, 0, "write sbxrun fetch [OPTION...] URL") == 0;

	const char *const url = is_sound ? options.operands.items[0] : NULL;
	if (is_sound && inside_is_jail() && !args[1]) {
		const int status = ask_gate(pool, url, &err);
		if (status)
			command_refuse(pool, &err);
		return status;
	}
	/* A fetch needs no task dir, so it works from any folder. It prints its own denials. */
	if (!options.box && !inside_is_jail())
		VECTOR_PUSH(pool, &options.settings, (struct setting){ "--task", "none" });
	struct url checked;
	is_sound = is_sound && url_parse(pool, url, URL_REQUEST, &checked, &err) == 0;
	return run_request(pool, &options,
			   (struct request){ .style = CALL_NO_SHELL,
					     .hides_denials = true,
					     .words = (const char *const[]){ INSIDE_PROGRAM,
									     "fetch", url, NULL } },
			   is_sound ? NULL : &err);
}
