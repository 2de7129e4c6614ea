#include "plan/git_filters.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/search.h"
#include "base/text.h"
#include "git/job.h"
#include "git/lfs.h"
#include "git/scripts.h"
#include "plan/environment.h"
#include "plan/inside.h"
#include "policy/place.h"

struct planning {
	struct pool *pool;
	const struct policy *policy;
	struct view *view;
	const struct git_summary *git;
	struct git_filters *filters;
	struct git_drivers done;
	struct git_settings shown;
	bool has_places, needs_broker;
};

struct filter_file git_filters_find_file(struct pool *pool, const struct git_filters *filters,
					 const struct filter_repo *repo, const char *name)
{
	struct filter_file file = { 0 };
	struct resolved found;
	struct error missing;
	if (path_resolve(pool, path_join(pool, repo->work_tree, name), &found, &missing) < 0 ||
	    !S_ISREG(found.info.st_mode))
		return file;
	file.path = found.path;
	VECTOR_EACH(guard, &filters->guarded)
		if (path_within(file.guard ? file.guard : found.path, *guard))
			file.guard = *guard;
	file.is_writable = place_planted_link(&filters->territory, &found.links) ||
			   (!file.guard && place_in_territory(&filters->territory, found.path));
	return file;
}

static int find_places(struct planning *planning, struct error *err)
{
	struct pool *const pool = planning->pool;
	struct git_filters *const filters = planning->filters;
	const struct view *const view = planning->view;
	if (planning->has_places)
		return 0;
	planning->has_places = true;
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind != GUARD_WATCH)
			VECTOR_PUSH(pool, &filters->guarded, guard->path);
	/* Both as spelled and as resolved, since git's history has a path as it is spelled. */
	VECTOR_EACH(item, &planning->policy->fs.hide) {
		const struct place place = place_find(pool, view->task_source, item->text);
		const char *const spelled = path_normalize(pool, place.spelled);
		if (view_grants(view, spelled, false))
			VECTOR_PUSH(pool, &filters->hidden, spelled);
		if (place.path && view_grants(view, place.path, false))
			VECTOR_PUSH(pool, &filters->hidden, place.path);
	}
	return place_territory_at(pool, planning->policy, view->task_source, &filters->territory,
				  err);
}

/* A program that is installed in the project may be read-only itself, but its libraries are not. */
static bool is_job_code(const struct planning *planning, const struct filter_repo *repo,
			const char *name)
{
	const struct filter_file file =
		git_filters_find_file(planning->pool, planning->filters, repo, name);
	return file.is_writable ||
	       (file.path && place_in_territory(&planning->filters->territory, file.path) &&
		(strstr(file.path, "venv/bin/") || strstr(file.path, "/node_modules/")));
}

/*
 * Whether a command only starts code that the job can rewrite, or a program that is known
 * to hold no key. Formatters need the work tree for their settings, and "cat" is the usual other
 * half of a filter that works in one direction.
 */
static bool belongs_inside(const struct planning *planning, const struct filter_repo *repo,
			   const char *command)
{
	static const char formatters[] = "black clang-format gofmt indent prettier ruff rustfmt";
	struct pool *const pool = planning->pool;
	const struct shell_command names = scripts_read_command(pool, command);
	if (names.is_compound)
		return false;
	if (text_equal(command, "cat") || text_has_word(formatters, path_name(names.program)))
		return true;
	char found[PATH_MAX];
	const char *program = names.program;
	if (!strchr(program, '/'))
		program = search_program(getenv("PATH"), program, found) ? NULL : found;
	return (program && is_job_code(planning, repo, program)) ||
	       (names.script && is_job_code(planning, repo, names.script));
}

/* One configuration serves all of the jail's repositories; only the broker can tell them apart. */
static bool is_same_everywhere(const struct git_filters *filters, const char *name, int kind,
			       const char *command)
{
	VECTOR_EACH(repo, &filters->repos) {
		const struct git_driver *const driver = driver_find(&repo->drivers, name);
		const char *const other = driver ? driver->commands[kind] : command;
		if (other && command ? !text_equal(other, command) : other != command)
			return false;
	}
	return true;
}

static bool runs_inside(const struct planning *planning, const struct filter_repo *repo,
			const struct git_driver *driver)
{
	for (int i = 0; i < DRIVER_COMMANDS; i++)
		if ((driver->commands[i] && !belongs_inside(planning, repo, driver->commands[i])) ||
		    !is_same_everywhere(planning->filters, driver->name, i, driver->commands[i]))
			return false;
	return true;
}

static bool has_lfs_extension(const struct git_settings *settings)
{
	VECTOR_EACH(setting, settings)
		if (text_equal(setting->section, "lfs") && setting->subsection &&
		    text_starts(setting->subsection, "extension."))
			return true;
	return false;
}

static void show_lfs(struct planning *planning, const struct filter_repo *repo,
		     struct git_driver driver)
{
	for (int i = 0; i < DRIVER_COMMANDS; i++) {
		/* An extension is a filter inside git-lfs, which would go on without it. */
		if (driver.commands[i] && has_lfs_extension(repo->settings))
			driver.commands[i] =
				"echo 'sbxrun: lfs.extension is not supported in a jail; "
				"run git on the host for LFS files' >&2; false";
		else if (driver.commands[i] && !planning->git->is_private)
			driver.commands[i] = lfs_wrap_command(planning->pool, driver.commands[i]);
	}
	driver_add_required(planning->pool, &planning->shown, &driver);
}

/* Has the jail's git start sbxrun in place of the filter. */
static void show_client(struct planning *planning, const struct filter_repo *repo, const char *name)
{
	struct pool *const pool = planning->pool;
	/* In hex, the name needs no quoting for the shell or for git's "%". */
	char *const hex = pool_alloc(pool, 2 * strlen(name) + 1);
	for (size_t i = 0; name[i]; i++)
		snprintf(hex + 2 * i, 3, "%02x", (unsigned char)name[i]);
	const char *const start = INSIDE_PROGRAM " " GIT_FILTERS_COMMAND;
	struct git_driver client = { .name = name };
	client.commands[DRIVER_CLEAN] = pool_printf(pool, "%s clean %s %%f", start, hex);
	client.commands[DRIVER_SMUDGE] = pool_printf(pool, "%s smudge %s %%f", start, hex);
	driver_add_required(pool, &planning->shown, &client);
	/* Git smudges a blob before textconv gets it, so there is nothing left to decrypt. */
	if (gitconfig_get(repo->settings, "diff", name, "textconv"))
		gitconfig_add(pool, &planning->shown, "diff", name, "textconv", "cat");
	planning->needs_broker = true;
}

static int add_driver(struct planning *planning, const struct filter_repo *repo,
		      const struct git_driver *driver, struct error *err)
{
	if (driver_find(&planning->done, driver->name))
		return 0;
	VECTOR_PUSH(planning->pool, &planning->done, *driver);
	if (driver_is_program(planning->pool, driver, "git-lfs")) {
		show_lfs(planning, repo, *driver);
		return 0;
	}
	if (!repo->git_dir)
		return 0;
	if (find_places(planning, err) < 0)
		return -1;
	if (runs_inside(planning, repo, driver))
		driver_add_required(planning->pool, &planning->shown, driver);
	else
		show_client(planning, repo, driver->name);
	return 0;
}

/* Without its driver, git would merge a file as text and say nothing. */
static void show_merge_drivers(struct planning *planning, const struct git_settings *settings)
{
	static const char refusal[] =
		"echo sbxrun: the merge driver for %P does not run in a jail, "
		"so merge that file by hand or on the host >&2; false";
	VECTOR_EACH(setting, settings)
		if (setting->subsection && text_equal(setting->section, "merge") &&
		    text_equal(setting->key, "driver"))
			gitconfig_add(planning->pool, &planning->shown, "merge",
				      setting->subsection, "driver",
				      text_has_word("true false", setting->value) ? setting->value
										  : refusal);
}

/* git-lfs looks for the objects that it lacks in "lfs/objects" beside each alternate. */
static void lend_lfs_objects(const struct planning *planning, const struct git_dir *dir)
{
	struct pool *const pool = planning->pool;
	const char *const name = pool_printf(pool, "%slfs/objects", dir->name);
	const char *const source = path_join(pool, planning->git->common_dir, name);
	struct entry entry = { .kind = ENTRY_HOST,
			       .rank = RANK_READ_GRANT,
			       .source = source,
			       .target = path_join(pool, GITJOB_BORROWED, name),
			       .as_owner = true,
			       .is_own = true };
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, source, O_PATH | O_DIRECTORY);
	if (fd >= 0 && fstat(fd, &entry.info) == 0 &&
	    !path_within_any(source, &planning->git->reach.hidden))
		view_add(pool, planning->view, entry);
}

static void add_repo(struct planning *planning, const struct git_dir *dir)
{
	struct pool *const pool = planning->pool;
	const char *const common_dir = planning->git->common_dir;
	if (planning->policy->box_dir)
		lend_lfs_objects(planning, dir);
	if (!dir->work_tree)
		return;
	struct filter_repos *const repos = &planning->filters->repos;
	VECTOR_PUSH(pool, repos,
		    (struct filter_repo){
			    path_normalize(pool, path_join(pool, common_dir, dir->name)),
			    dir->work_tree, &dir->settings, driver_list(pool, &dir->settings) });
}

int git_filters_add(struct pool *pool, const struct policy *policy, struct view *view,
		    struct git_summary *git, struct git_filters *filters, struct error *err)
{
	struct planning planning = {
		.pool = pool, .policy = policy, .view = view, .git = git, .filters = filters
	};
	*filters = (struct git_filters){ .socket_fd = -1, .common_dir = git->common_dir };
	if (git->is_shown) {
		VECTOR_EACH(dir, &git->dirs)
			add_repo(&planning, dir);
	} else {
		/* For a repository that the job makes. */
		VECTOR_PUSH(pool, &filters->repos,
			    (struct filter_repo){ .settings = &git->settings,
						  .drivers = driver_list(pool, &git->settings) });
	}
	VECTOR_EACH(repo, &filters->repos)
		VECTOR_EACH(driver, &repo->drivers)
			if (add_driver(&planning, repo, driver, err) < 0)
				return error_prefix(err, "git");
	VECTOR_EACH(repo, &filters->repos)
		show_merge_drivers(&planning, repo->settings);
	if (planning.shown.count)
		git->jail_config =
			pool_printf(pool, "%s%s", git->jail_config ? git->jail_config : "",
				    gitconfig_format(pool, &planning.shown));

	/* The socket is never made in a host folder. The filter then fails in the jail. */
	if (!planning.needs_broker || view_grants(view, VIEW_OWN_DIR, false))
		return 0;
	filters->socket_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	return filters->socket_fd < 0
		       ? error_set(err, errno, "cannot make a socket for git's filters")
		       : 0;
}

static bool is_required_grant(const struct policy *policy, const char *path)
{
	VECTOR_EACH(item, &policy->fs.ro)
		if (!item->optional && text_equal(item->text, path))
			return true;
	return false;
}

/* The home folder or a toolchain may lie in a folder that the job can write. */
static void narrow_grants(const struct policy *policy, struct view *view)
{
	size_t kept = 0;
	VECTOR_EACH(entry, &view->entries) {
		const bool is_grant = entry->rank == RANK_READ_GRANT && !entry->is_own;
		if (is_grant && place_in_territory(&policy->distrusted, entry->source) &&
		    !is_required_grant(policy, entry->source))
			continue;
		/* A key is private to its owner, even in a folder that anyone may list. */
		entry->as_owner |= is_grant;
		view->entries.items[kept++] = *entry;
	}
	view->entries.count = kept;
}

int git_filters_shape_view(struct pool *pool, const struct policy *policy, struct view *view,
			   struct error *err)
{
	narrow_grants(policy, view);
	VECTOR_EACH(path, &policy->distrusted) {
		struct resolved found;
		if (!view_grants(view, *path, false) || path_within(*path, view->task_source))
			continue;
		if (path_resolve(pool, *path, &found, err) < 0) {
			if (err->code != ENOENT)
				return -1;
		} else if (!S_ISDIR(found.info.st_mode)) {
			view_guard(pool, view, &found, GUARD_HIDE);
		} else {
			view_add(pool, view,
				 (struct entry){ .kind = ENTRY_SCRATCH,
						 .rank = RANK_TASK,
						 .target = found.path });
		}
	}
	return 0;
}
