#include "base/account.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#define GETENT "/usr/bin/getent"

enum {
	GETENT_NOT_FOUND = 2
};

struct wanted {
	enum {
		WANT_UID,
		WANT_NAME,
		WANT_ANY
	} by;
	const char *name;
	uid_t uid;
};

static bool is_wanted(const struct passwd *user, struct wanted wanted)
{
	return wanted.by == WANT_NAME ? text_equal(user->pw_name, wanted.name)
				      : wanted.by == WANT_ANY || user->pw_uid == wanted.uid;
}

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
		if (user->pw_dir && is_wanted(user, wanted))
			found = (struct account){ pool_strdup(pool, user->pw_name),
						  pool_strdup(pool, user->pw_dir), user->pw_gid };
	fclose(file);
	return found;
}

static struct account search_file(struct pool *pool, struct wanted wanted)
{
	return search(pool, fopen("/etc/passwd", "re"), wanted);
}

static int ask_getent(struct pool *pool, const char *key, struct account *account,
		      struct error *err)
{
	AUTO_CLOSE int answer_fd = file_from_bytes("account", (struct bytes){ 0 });
	const pid_t pid = answer_fd < 0 ? -1 : process_fork_bound();
	if (pid == 0) {
		if (process_keep_as_stdout(answer_fd) == 0)
			execl(GETENT, "getent", "--", "passwd", key, NULL);
		_exit(EXIT_NOT_EXECUTABLE);
	}
	const int ended = pid < 0 ? -1 : process_reap(pid);
	if (ended < 0)
		return error_set(err, errno, "cannot run " GETENT);
	const int status = process_shell_status(ended);
	FILE *const answer = status == 0 ? fdopen(answer_fd, "r") : NULL;
	if (answer)
		fd_take(&answer_fd);
	/* A directory service may spell the name its own way. */
	*account = search(pool, answer, (struct wanted){ .by = WANT_ANY });
	if (!account->name && status != GETENT_NOT_FOUND)
		return error_set(err, 0, "\"" GETENT " passwd %s\" gave no answer (status %d)", key,
				 status);
	return 0;
}

struct account account_listed(struct pool *pool, uid_t uid)
{
	return search_file(pool, (struct wanted){ .by = WANT_UID, .uid = uid });
}

int account_of(struct pool *pool, uid_t uid, struct account *account, struct error *err)
{
	*account = account_listed(pool, uid);
	return account->name ? 0 : ask_getent(pool, pool_printf(pool, "%u", uid), account, err);
}

int account_named(struct pool *pool, const char *name, struct account *account, struct error *err)
{
	*account = search_file(pool, (struct wanted){ .by = WANT_NAME, .name = name });
	if (account->name)
		return 0;
	if (!name[strspn(name, "0123456789+- \t")])
		return error_set(err, 0, "getent would take the name %s for a uid", name);
	return ask_getent(pool, name, account, err);
}
