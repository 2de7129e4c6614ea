#include "plan/git.h"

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
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_HIDE)
			VECTOR_PUSH(pool, &reach.hidden, guard->path);
	return reach;
}

static struct entries add_stand_in(struct pool *pool, struct view *view,
				   const struct git_stand_in *stand_in)
{
	struct guard guard = { .kind = GUARD_REPLACE,
			       .path = stand_in->dir.path,
			       .info = stand_in->dir.info };
	VECTOR_EACH(part, &stand_in->parts)
		VECTOR_PUSH(pool, &guard.parts,
			    (struct entry){ .kind = part->content.data ? ENTRY_FILE : ENTRY_HOST,
					    .target = part->name,
					    .source = part->content.data,
					    .info = { .st_mode = part->type,
						      .st_size = (off_t)part->content.size,
						      .st_mtim = part->time } });
	VECTOR_PUSH(pool, &view->guards, guard);
	return guard.parts;
}

static void add_guards(struct pool *pool, struct view *view, const struct git_survey *survey)
{
	if (!view->failure)
		view->failure = survey->failure;
	VECTOR_EACH(path, &survey->protected)
		view_guard(pool, view, path, GUARD_PROTECT);
	VECTOR_EACH(path, &survey->hidden)
		view_guard(pool, view, path, GUARD_HIDE);
	VECTOR_EACH(closed, &survey->closed)
		VECTOR_PUSH(pool, &view->absences,
			    (struct absence){ closed->path, closed->refusal });
	VECTOR_EACH(seal, &survey->seals)
		view_seal(pool, view, seal->path, seal->refusal);
	if (survey->git_file_text)
		VECTOR_PUSH(pool, &view->guards,
			    (struct guard){ .kind = GUARD_REPLACE,
					    .path = survey->git_file.path,
					    .info = survey->git_file.info,
					    .text = survey->git_file_text });
}

static void add_entries(struct pool *pool, struct view *view, const struct git_survey *survey)
{
	VECTOR_EACH(path, &survey->outside)
		view_add_host(pool, view, path,
			      (struct entry){ .kind = ENTRY_HOST,
					      .rank = RANK_READ_GRANT,
					      .as_owner = true });
	VECTOR_EACH(file, &survey->user_files)
		view_add(pool, view,
			 (struct entry){ .kind = ENTRY_FILE,
					 .rank = RANK_GENERATED,
					 .target = file->path,
					 .source = file->text });
}

int git_add(struct pool *pool, const struct policy *policy, struct view *view,
	    struct git_summary *summary, struct error *err)
{
	const struct git_reach reach = find_reach(pool, policy, view);
	struct git_survey survey;
	if (git_survey(pool, &reach, &survey, err) < 0)
		return -1;
	*summary = (struct git_summary){ .layout = { .own_dir = survey.own_dir,
						     .work_tree = survey.work_tree,
						     .policy_guards = view->guards.count },
					 .is_shown = survey.is_shown,
					 .settings = survey.settings,
					 .jail_config = survey.user_config,
					 .enclosing = survey.enclosing,
					 .programs = survey.programs,
					 .weaker = survey.weaker };
	add_entries(pool, view, &survey);
	add_guards(pool, view, &survey);
	VECTOR_EACH(stand_in, &survey.stand_ins) {
		const struct entries parts = add_stand_in(pool, view, stand_in);
		if (!survey.is_shown || stand_in != &survey.stand_ins.items[survey.own])
			continue;
		summary->layout.common_dir = stand_in->dir.path;
		summary->layout.parts = parts;
		summary->layout.dirs = stand_in->dirs;
	}
	return 0;
}

const char *const *git_add_variables(struct pool *pool, const struct view *view,
				     const struct git_summary *summary,
				     const char *const *variables)
{
	const char *changes[3] = { NULL }, **next = changes;
	/* A git outside /usr, such as conda's, would look below its own prefix. */
	if (summary->jail_config && !environment_get(variables, "GIT_CONFIG_SYSTEM"))
		*next++ = "GIT_CONFIG_SYSTEM=" GIT_JAIL_CONFIG;
	/* The task dir is a mount of its own, at which git would stop looking. */
	if (summary->is_shown && !text_equal(summary->layout.work_tree, view->task_source))
		*next++ = "GIT_DISCOVERY_ACROSS_FILESYSTEM=1";
	return next == changes ? variables : environment_update(pool, variables, changes);
}

struct git_facts git_gather_facts(struct pool *pool, const struct policy *policy,
				  const struct view *view, const struct git_summary *summary)
{
	struct git_facts facts = { .box_dir = policy->box_dir,
				   .enclosing = summary->enclosing,
				   .programs = summary->programs };
	VECTOR_EACH(entry, &view->entries) {
		if (entry->kind != ENTRY_HOST || entry->is_own)
			continue;
		const bool writes_host = entry->writable && !entry->is_layered;
		VECTOR_PUSH(pool, writes_host ? &facts.writable : &facts.read_only, entry->source);
		if (writes_host && view->shows_task &&
		    path_within(entry->source, view->task_source))
			facts.task_dir = view->task_source;
	}
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind != GUARD_WATCH)
			VECTOR_PUSH(pool, &facts.read_only, guard->path);
	return facts;
}
