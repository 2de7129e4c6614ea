#include "plan/git.h"

#include "base/search.h"
#include "base/text.h"
#include "plan/environment.h"

static struct git_reach find_reach(struct pool *pool, const struct policy *policy,
				   const struct view *view)
{
	struct git_reach reach = { .policy = policy,
				   .task_dir = view->task_source,
				   .task_target = view->task_target,
				   .files_dir = VIEW_OWN_DIR "/git",
				   .shows_task = view->shows_task };
	VECTOR_EACH(entry, &view->entries) {
		if (entry->kind != ENTRY_HOST)
			continue;
		VECTOR_PUSH(pool, &reach.shown, entry->source);
		if (entry->writable)
			VECTOR_PUSH(pool, &reach.writable, entry->source);
		if (entry->rank == RANK_WRITE_GRANT && S_ISDIR(entry->info.st_mode))
			VECTOR_PUSH(pool, &reach.write_grants, entry->source);
	}
	VECTOR_EACH(guard, &view->guards) {
		if (guard->kind == GUARD_HIDE)
			VECTOR_PUSH(pool, &reach.hidden, guard->path);
		if (guard->kind == GUARD_PROTECT)
			VECTOR_PUSH(pool, &reach.protected, guard->path);
	}
	return reach;
}

static void add_repo(struct pool *pool, struct view *view, const struct git_repo *repo)
{
	struct guard guard = { .kind = GUARD_REPLACE,
			       .path = repo->dir.path,
			       .info = repo->dir.info };
	VECTOR_EACH(part, &repo->parts)
		VECTOR_PUSH(pool, &guard.parts,
			    (struct entry){ .kind = part->source ? ENTRY_HOST : ENTRY_FILE,
					    .target = part->name,
					    .source = part->content.data,
					    .info = { .st_mode = part->type,
						      .st_size = (off_t)part->content.size,
						      .st_mtim = part->time } });
	VECTOR_PUSH(pool, &view->guards, guard);
}

static void add_rule(struct pool *pool, struct view *view, const struct git_rule *rule)
{
	const struct resolved *const file = &rule->file;
	switch (rule->kind) {
	case GIT_SHOW:
		view_add_host(pool, view, file,
			      (struct entry){ .kind = ENTRY_HOST,
					      .rank = RANK_READ_GRANT,
					      .as_owner = true });
		break;
	case GIT_PROTECT:
		view_guard(pool, view, file, GUARD_PROTECT);
		break;
	case GIT_HIDE:
		view_guard(pool, view, file, GUARD_HIDE);
		break;
	case GIT_REPLACE:
		VECTOR_PUSH(pool, &view->guards,
			    (struct guard){ .kind = GUARD_REPLACE,
					    .path = file->path,
					    .info = file->info,
					    .text = rule->text });
		break;
	case GIT_CREATE:
		view_add(pool, view,
			 (struct entry){ .kind = ENTRY_FILE,
					 .rank = RANK_GENERATED,
					 .target = file->path,
					 .source = rule->text });
		break;
	case GIT_SEAL:
		view_seal(pool, view, file->path, rule->text);
		break;
	case GIT_REFUSE:
		VECTOR_PUSH(pool, &view->absences, (struct absence){ file->path, rule->text });
		break;
	}
}

int git_add(struct pool *pool, const struct policy *policy, struct view *view,
	    struct git_summary *git, struct error *err)
{
	*git = (struct git_summary){ .reach = find_reach(pool, policy, view) };
	if (git_scan(pool, git, err) < 0)
		return -1;
	if (!view->failure)
		view->failure = git->failure;
	VECTOR_EACH(rule, &git->rules)
		add_rule(pool, view, rule);
	VECTOR_EACH(repo, &git->repos)
		add_repo(pool, view, repo);
	return 0;
}

const char *const *git_add_variables(struct pool *pool, const struct view *view,
				     const struct git_summary *git, const char *const *variables)
{
	const char *changes[3] = { NULL }, **next = changes;
	/* A git outside /usr, such as conda's, would look below its own prefix. */
	if (git->jail_config && !search_variable(variables, "GIT_CONFIG_SYSTEM"))
		*next++ = "GIT_CONFIG_SYSTEM=" GIT_JAIL_CONFIG;
	/* The task dir is a mount of its own, at which git would stop looking. */
	if (git->is_shown && !text_equal(git->work_tree, view->task_source))
		*next++ = "GIT_DISCOVERY_ACROSS_FILESYSTEM=1";
	return next == changes ? variables : environment_update(pool, variables, changes);
}
