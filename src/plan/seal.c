#include "plan/seal.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "plan/logs.h"

static bool is_normal(const char *path)
{
	return !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../") &&
	       !text_ends(path, "/") && !text_ends(path, "/.") && !text_ends(path, "/..");
}

/* Whether the view cannot show the path. This is the usual case, and takes only one look-up. */
static bool is_out_of_view(const struct view *view, const char *path)
{
	if (!is_normal(path))
		return false;
	VECTOR_EACH(entry, &view->entries)
		if (entry->kind == ENTRY_HOST &&
		    (path_within(path, entry->source) || path_within(entry->source, path)))
			return false;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_PATH);
	return fd >= 0 || errno == ENOENT;
}

static const char *advise_making(struct pool *pool, const char *path, const char *role)
{
	return pool_printf(pool,
			   "the jail could create %s, where sbxrun %s; create it first "
			   "(mkdir -p %s), and it stays read-only",
			   path, role, text_shell_quote(pool, path));
}

static void seal_profiles(struct pool *pool, struct view *view, const struct strings *names)
{
	VECTOR_EACH(name, names) {
		const char *path = *name;
		struct error no_cwd;
		path_absolute(pool, *name, &path, &no_cwd);
		if (!is_out_of_view(view, path))
			view_seal(pool, view, path,
				  advise_making(pool, path, "looks for profiles"));
	}
}

static void seal_log(struct pool *pool, struct view *view, const char *path)
{
	if (path && !is_out_of_view(view, path))
		view_seal(pool, view, path,
			  pool_printf(pool,
				      "the jail could create the audit log %s; create it first "
				      "(touch %s), and it stays read-only",
				      path, text_shell_quote(pool, path)));
}

static int seal_other_logs(struct pool *pool, struct view *view, struct error *err)
{
	struct strings logs;
	struct resolved log;
	if (logs_list(pool, home_state_dir(pool), &logs, err) < 0)
		return -1;
	VECTOR_EACH(path, &logs)
		if (view_grants(view, *path, true) && logs_is_log(*path) &&
		    view_resolve(pool, view, *path, &log, &(struct error){ 0 }) == 0)
			view_guard(pool, view, &log, GUARD_PROTECT);
	return 0;
}

void seal_list_log(struct pool *pool, const struct policy *policy, const struct view *view,
		   struct strings *weaker)
{
	struct resolved log;
	struct error why;
	const char *const path = policy->audit.log.text;
	if (path && (path_resolve(pool, path, &log, &why) < 0 ||
		     (logs_add(pool, log.path, &why) < 0 && view_grants(view, log.path, true))))
		VECTOR_PUSH(
			pool, weaker,
			pool_printf(
				pool,
				"a later run that does not name the audit log can write it: %s; "
				"set XDG_STATE_HOME, or keep the log outside the task dir",
				why.text));
}

/* Root must not leave a folder of its own in another user's home. */
static bool make_own_folder(struct pool *pool, const char *path)
{
	struct stat above;
	AUTO_CLOSE int fd =
		path_open_exact(AT_FDCWD, path_parent(pool, path), O_PATH | O_DIRECTORY);
	return fd >= 0 && fstat(fd, &above) == 0 &&
	       (above.st_uid == geteuid() || (above.st_mode & S_ISVTX)) &&
	       (mkdirat(fd, path_name(path), 0700) == 0 || errno == EEXIST);
}

/*
 * Resolves the state folder. If it is missing from a place that the view shows, it is made, or a
 * box that is created while this jail runs would appear there unguarded.
 */
static int find_state(struct pool *pool, const struct view *view, const char *path,
		      struct resolved *state, struct error *err)
{
	const char *made = "";
	while (path_resolve(pool, path, state, err) < 0) {
		if (err->code != ENOENT || text_equal(state->path, made) ||
		    !view_grants(view, state->path, false) || !make_own_folder(pool, state->path))
			return -1;
		made = state->path;
	}
	return 0;
}

static int hide_state(struct pool *pool, struct view *view, const char *path, struct error *err)
{
	struct resolved state;
	struct error missing;
	if (is_out_of_view(view, path))
		return 0;
	if (find_state(pool, view, path, &state, &missing) < 0) {
		view_seal(pool, view, path, advise_making(pool, path, "keeps its boxes"));
		return 0;
	}
	VECTOR_EACH(entry, &view->entries)
		if (entry->kind == ENTRY_HOST && !entry->is_own && entry->rank >= RANK_READ_GRANT &&
		    path_within(entry->source, state.path))
			return error_set(err, 0,
					 "%s is part of sbxrun's own state, which no jail may see; "
					 "name another folder",
					 entry->source);
	view_guard(pool, view, &state, GUARD_HIDE);
	return 0;
}

int seal_add(struct pool *pool, const struct policy *policy, struct view *view, struct error *err)
{
	seal_profiles(pool, view, &policy->profile_files);
	seal_profiles(pool, view, &policy->profile_dirs);
	seal_log(pool, view, policy->audit.log.text);
	VECTOR_EACH(report, &policy->report_files)
		view_seal(pool, view, *report,
			  pool_printf(pool, "the report %s was removed as the run began", *report));
	if (seal_other_logs(pool, view, err) < 0)
		return -1;

	const char *const chosen = home_state_dir(pool);
	if (chosen && hide_state(pool, view, chosen, err) < 0)
		return -1;

	/* Runs without $XDG_STATE_HOME keep their boxes here. */
	const char *const home = getenv("XDG_STATE_HOME") ? home_dir(pool) : NULL;
	const char *const usual = home ? path_join(pool, home, ".local/state/sbxrun") : NULL;
	return usual && chosen && !text_equal(usual, chosen) ? hide_state(pool, view, usual, err)
							     : 0;
}
