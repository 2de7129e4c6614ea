#include "box/records.h"

#include <string.h>

#include "base/cleanup.h"
#include "plan/logs.h"

static struct late_jail late_jail_of(const struct jail *jail)
{
	return (struct late_jail){ &jail->plan.view, jail->watch.fds[READY_ROOT],
				   jail->watch.fds[READY_MOUNTS] };
}

struct strings records_find_exposed(struct pool *pool, const struct jail *jail,
				    struct protocol_message *request)
{
	const struct late_jail late = late_jail_of(jail);
	struct strings exposed = { 0 };
	memset(request->text + sizeof(request->text) - 2, 0, 2);
	for (const char *path = request->text; *path; path += strlen(path) + 1)
		if (late_guard_is_needed(&late, path))
			VECTOR_PUSH(pool, &exposed, path);
	return exposed;
}

int records_guard_reports(const struct box *box, struct jail *jail, const struct strings *reports,
			  struct error *err)
{
	const struct late_jail late = late_jail_of(jail);
	VECTOR_EACH(path, reports) {
		if (!jail->is_empty)
			return error_set(
				err, 0,
				"--report: a process that is running in the box could forge %s; "
				"name a file that the box cannot write, such as one in /tmp",
				*path);
		if (late_guard_add(box->pool, &jail->late_guards, &late, *path, err) < 0)
			return -1;
	}
	return 0;
}

int records_guard_logs(const struct box *box, struct jail *jail, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct late_jail late = late_jail_of(jail);
	/* The box is in the folder "boxes" of the state folder. */
	const char *const state_dir = path_parent(&pool, path_parent(&pool, box->dir));
	struct strings logs;
	if (logs_list(&pool, state_dir, &logs, err) < 0)
		return -1;
	VECTOR_EACH(log, &logs)
		if (late_guard_is_needed(&late, *log) && logs_is_log(*log) &&
		    late_guard_add(box->pool, &jail->late_guards, &late, *log, err) < 0)
			return -1;
	return 0;
}
