#include "base/account.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#define GETENT "/usr/bin/getent"

/* By name, or by uid if that is NULL. */
struct wanted {
	const char *name;
	uid_t uid;
};

/* Closes `file`, which may be NULL. */
static struct account search(struct pool *pool, FILE *file, struct wanted wanted)
{
	char text[4096];
	struct passwd storage, *user;
	struct account found = { 0 };
	if (!file)
		return found;
	/* Once stdio knows its offset, it no longer asks the kernel at every line. */
	rewind(file);
	while (!found.name && fgetpwent_r(file, &storage, text, sizeof(text), &user) == 0)
		if (user->pw_dir && (wanted.name ? text_equal(user->pw_name, wanted.name)
						 : user->pw_uid == wanted.uid))
			found = (struct account){ pool_strdup(pool, user->pw_name),
						  pool_strdup(pool, user->pw_dir), user->pw_gid };
	fclose(file);
	return found;
}

/* What getent prints for the key, or NULL. */
static FILE *ask_getent(const char *key)
{
	AUTO_CLOSE int answer_fd = file_from_bytes("account", (struct bytes){ 0 });
	const pid_t pid = answer_fd < 0 ? -1 : process_fork_bound();
	if (pid == 0) {
		if (process_keep_as_stdout(answer_fd) == 0)
			execl(GETENT, "getent", "--", "passwd", key, NULL);
		_exit(EXIT_NOT_EXECUTABLE);
	}
	FILE *const file = pid > 0 && process_reap(pid) == 0 ? fdopen(answer_fd, "r") : NULL;
	if (file)
		answer_fd = -1;
	return file;
}

static struct account search_file(struct pool *pool, struct wanted wanted)
{
	return search(pool, fopen("/etc/passwd", "re"), wanted);
}

static struct account search_all(struct pool *pool, struct wanted wanted, const char *key)
{
	const struct account listed = search_file(pool, wanted);
	return listed.name ? listed : search(pool, ask_getent(key), wanted);
}

struct account account_listed(struct pool *pool, uid_t uid)
{
	return search_file(pool, (struct wanted){ .uid = uid });
}

struct account account_of(struct pool *pool, uid_t uid)
{
	return search_all(pool, (struct wanted){ .uid = uid }, pool_printf(pool, "%u", uid));
}

struct account account_named(struct pool *pool, const char *name)
{
	return search_all(pool, (struct wanted){ .name = name }, name);
}
