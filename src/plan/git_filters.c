#include "plan/git_filters.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/search.h"
#include "base/text.h"
#include "git/job.h"
#include "git/lfs.h"
#include "git/scripts.h"
#include "plan/inside.h"
#include "policy/place.h"

struct planning {
	struct pool *pool;
	const struct git_summary *git;
	struct git_filters *filters;
	struct strings done; /* the names of drivers */
	struct git_settings shown;
	bool needs_broker;
};

struct filter_file git_filters_find_file(struct pool *pool, const struct git_filters *filters,
					 const struct filter_repo *repo, const char *name)
{
	struct filter_file file = { 0 };
	struct resolved found;
	if (path_resolve(pool, path_join(pool, repo->work_tree, name), &found, ERROR_IGNORED) < 0 ||
	    !S_ISREG(found.info.st_mode))
		return file;
	file.path = found.path;
	VECTOR_EACH(guard, &filters->guarded)
		if (path_within(file.guard ? file.guard : found.path, *guard))
			file.guard = *guard;
	file.is_writable = place_planted_link(&filters->territory, &found.links) ||
			   (!file.guard && path_within_any(found.path, &filters->territory));
	return file;
}

/* Each both as spelled and as resolved, since git's history has a path as it is spelled. */
static struct strings find_hidden(const struct view *view)
{
	struct strings hidden = { 0 };
	VECTOR_EACH(item, &view->policy->fs.hide) {
		const struct place place = place_find(view->pool, view->task_source, item->text);
		VECTOR_PUSH(view->pool, &hidden, path_normalize(view->pool, place.spelled));
		VECTOR_PUSH(view->pool, &hidden, place.path);
	}
	VECTOR_EACH(match, &view->hidden_matches.matches)
		VECTOR_PUSH(view->pool, &hidden, match->file.path);
	VECTOR_KEEP(path, &hidden, *path && view_grants(view, *path, false));
	return hidden;
}

/* The same for the patterns, which also match files that are only in the history. */
static struct patterns find_hidden_patterns(const struct view *view)
{
	struct pool *const pool = view->pool;
	const struct patterns spelled =
		pattern_list(pool, view->task_source, &view->policy->fs.hide);
	struct patterns hidden = { 0 };
	VECTOR_EACH(pattern, &spelled) {
		const char *const base = place_find(pool, "/", pattern->base).path;
		pattern->base = path_normalize(pool, pattern->base);
		VECTOR_PUSH(pool, &hidden, *pattern);
		if (base && !text_equal(base, pattern->base))
			VECTOR_PUSH(pool, &hidden,
				    (struct pattern){ base, pattern->parts, pattern->item });
	}
	VECTOR_KEEP(pattern, &hidden,
		    view_grants(view, pattern->base, false) ||
			    path_within(view->task_source, pattern->base));
	return hidden;
}

/* A program that is installed in the project may be read-only itself, but its libraries are not. */
static bool is_job_code(const struct planning *planning, const struct filter_repo *repo,
			const char *name)
{
	const struct filter_file file =
		git_filters_find_file(planning->pool, planning->filters, repo, name);
	return file.is_writable ||
	       (file.path && path_within_any(file.path, &planning->filters->territory) &&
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

static bool runs_inside(const struct planning *planning, const struct filter_repo *repo,
			const struct git_driver *driver)
{
	for (int i = 0; i < DRIVER_COMMANDS; i++) {
		const char *const command = driver->commands[i];
		if (command && !belongs_inside(planning, repo, command))
			return false;
		/* The jail's repositories share one configuration; only the broker tells them
		 * apart. */
		VECTOR_EACH(other, &planning->filters->repos) {
			const struct git_driver *const twin =
				driver_find(&other->drivers, driver->name);
			const char *const own = twin ? twin->commands[i] : command;
			if (own && command ? !text_equal(own, command) : own != command)
				return false;
		}
	}
	return true;
}

static void show_lfs(struct planning *planning, const struct filter_repo *repo,
		     struct git_driver driver)
{
	bool has_extension = false;
	VECTOR_EACH(setting, repo->settings)
		has_extension |= text_equal(setting->section, "lfs") && setting->subsection &&
				 text_starts(setting->subsection, "extension.");
	for (int i = 0; i < DRIVER_COMMANDS; i++) {
		/* An extension is a filter inside git-lfs, which would go on without it. */
		if (driver.commands[i] && has_extension)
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

static void add_driver(struct planning *planning, const struct filter_repo *repo,
		       const struct git_driver *driver)
{
	if (text_is_listed(&planning->done, driver->name))
		return;
	VECTOR_PUSH(planning->pool, &planning->done, driver->name);
	if (driver_is_program(planning->pool, driver, "git-lfs"))
		show_lfs(planning, repo, *driver);
	else if (repo->git_dir && runs_inside(planning, repo, driver))
		driver_add_required(planning->pool, &planning->shown, driver);
	else if (repo->git_dir)
		show_client(planning, repo, driver->name);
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
static void lend_lfs_objects(struct view *view, const struct git_summary *git, const char *dir)
{
	const char *const name = pool_printf(view->pool, "%slfs/objects", dir);
	struct entry entry = { .kind = ENTRY_HOST,
			       .rank = RANK_READ_GRANT,
			       .source = path_join(view->pool, git->common_dir, name),
			       .target = path_join(view->pool, GITJOB_BORROWED, name),
			       .as_owner = true,
			       .is_own = true };
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, entry.source, O_PATH | O_DIRECTORY);
	if (fd >= 0 && fstat(fd, &entry.info) == 0 &&
	    !path_within_any(entry.source, &git->reach.hidden))
		view_add(view, entry);
}

static struct filter_repos list_repos(struct view *view, const struct git_summary *git)
{
	struct pool *const pool = view->pool;
	struct filter_repos repos = { 0 };
	if (!git->is_shown) {
		/* For a repository that the job makes. */
		VECTOR_PUSH(pool, &repos, (struct filter_repo){ .settings = &git->settings });
		return repos;
	}
	VECTOR_EACH(dir, &git->dirs) {
		const char *const git_dir =
			path_normalize(pool, path_join(pool, git->common_dir, dir->name));
		if (view->policy->box_dir)
			lend_lfs_objects(view, git, dir->name);
		if (dir->work_tree)
			VECTOR_PUSH(pool, &repos,
				    (struct filter_repo){ git_dir, dir->work_tree,
							  .settings = &dir->settings });
	}
	return repos;
}

int git_filters_add(struct view *view, struct git_summary *git, struct git_filters *filters,
		    struct error *err)
{
	struct pool *const pool = view->pool;
	struct planning planning = { .pool = pool, .git = git, .filters = filters };
	*filters = (struct git_filters){ .socket_fd = -1,
					 .repos = list_repos(view, git),
					 .territory = view->territory,
					 .guarded = view_guarded_paths(pool, view) };
	VECTOR_EACH(repo, &filters->repos)
		repo->drivers = driver_list(pool, repo->settings);
	VECTOR_EACH(repo, &filters->repos) {
		VECTOR_EACH(driver, &repo->drivers)
			add_driver(&planning, repo, driver);
		show_merge_drivers(&planning, repo->settings);
	}
	if (planning.shown.count)
		git->jail_config =
			pool_printf(pool, "%s%s", git->jail_config ? git->jail_config : "",
				    gitconfig_format(pool, &planning.shown));
	if (git->jail_config)
		view_make(view, ENTRY_FILE, "/etc/gitconfig", git->jail_config);

	/* The socket is never made in a host folder. The filter then fails in the jail. */
	if (!planning.needs_broker || view_grants(view, VIEW_OWN_DIR, false))
		return 0;
	filters->hidden = find_hidden(view);
	filters->hidden_patterns = find_hidden_patterns(view);
	filters->socket_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (filters->socket_fd < 0)
		return error_set(err, errno, "cannot make a socket for git's filters");
	return 0;
}

static bool is_read_grant(const struct entry *entry)
{
	return entry->rank == RANK_READ_GRANT && !entry->is_own;
}

/* The home folder or a toolchain may lie in a folder that the job can write. */
static bool is_distrusted(const struct policy *policy, const char *path)
{
	VECTOR_EACH(item, &policy->fs.ro)
		if (!item->optional && text_equal(item->text, path))
			return false;
	return path_within_any(path, &policy->distrusted);
}

int git_filters_shape_view(struct view *view, struct error *err)
{
	VECTOR_KEEP(entry, &view->entries,
		    !is_read_grant(entry) || !is_distrusted(view->policy, entry->source));
	/* A key is private to its owner, even in a folder that anyone may list. */
	VECTOR_EACH(entry, &view->entries)
		entry->as_owner |= is_read_grant(entry);
	VECTOR_EACH(path, &view->policy->distrusted) {
		struct resolved found;
		if (!view_grants(view, *path, false) || path_within(*path, view->task_source))
			continue;
		if (path_resolve(view->pool, *path, &found, err) < 0) {
			if (err->code != ENOENT)
				return -1;
		} else if (S_ISDIR(found.info.st_mode)) {
			view_add(view,
				 (struct entry){ ENTRY_SCRATCH, RANK_TASK, .target = found.path });
		} else {
			view_guard(view, &found, GUARD_HIDE);
		}
	}
	return 0;
}
