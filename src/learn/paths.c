#include "learn/paths.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/home.h"
#include "base/search.h"
#include "base/text.h"
#include "learn/credentials.h"
#include "plan/etc_copy.h"
#include "plan/parts.h"
#include "policy/pattern.h"

enum {
	INTERPRETERS_MAX = 4, /* in a chain, as in the kernel */
	SEARCHED_FILES_MAX = 100000,
	REMEMBERED_MAX = 4096,
	HEAD_BYTES = 4096,
	/* With long chains of symlinks, a job can make each note take seconds. */
	STUDY_MS_MAX = 30000,
};

struct study {
	struct draft *draft;
	struct pool *pool; /* for one note; the view's too */
	struct view view;
	struct etc_known *etc;
	const struct note_list *notes;
	struct strings private, usual;
	struct patterns hidden;
	struct strings withheld; /* credentials that were missed */
	struct learned learned;
	size_t budget; /* for credentials_in_path() */
};

static void remember(struct study *study, struct strings *list, const char *path)
{
	if (list->count < REMEMBERED_MAX && !text_is_listed(list, path))
		VECTOR_PUSH(study->draft->pool, list, pool_strdup(study->draft->pool, path));
}

static bool holds_any(const char *dir, const struct strings *paths)
{
	VECTOR_EACH(path, paths)
		if (path_within(*path, dir))
			return true;
	return false;
}

/* Whether the next jail will show this resolved path. */
static bool is_shown(const struct study *study, const char *path)
{
	return path_within_any(path, &study->learned.granted) ||
	       etc_copy_shows(&study->view, study->etc, path);
}

/* Whether the jail has its own, or the policy has ruled on it. */
static bool is_settled(const struct study *study, const char *path)
{
	const char *const state = home_state_dir(study->pool);
	VECTOR_EACH(guard, &study->view.asked_guards)
		if (guard->kind == GUARD_HIDE && path_within(path, guard->path))
			return true;
	VECTOR_EACH(hidden, &study->view.policy->fs.hide)
		if (hidden->text[0] == '/' && path_within(path, hidden->text))
			return true;
	return patterns_hold(&study->hidden, path) || path_within(path, "/proc") ||
	       path_within(path, "/dev/pts") || path_within(path, VIEW_OWN_DIR) ||
	       path_within(path, study->view.task_source) || (state && path_within(path, state));
}

/* A symlink that a jail could have made is followed here, so that no profile names it. */
static bool find(const struct study *study, const char *path, struct resolved *found)
{
	if (path[0] != '/' || path_resolve(study->pool, path, found, ERROR_IGNORED) < 0)
		return false;
	VECTOR_EACH(link, &found->links)
		if (path_within(link->path, "/proc"))
			return false;
	if (place_planted_link(&study->view.territory, &found->links))
		found->links.count = 0;
	return !is_settled(study, found->path);
}

/* For a folder that is granted unsearched because of its name, which the job must not redirect. */
static bool find_trusted(const struct study *study, const char *path, struct resolved *found)
{
	return path_resolve(study->pool, path, found, ERROR_IGNORED) == 0 &&
	       !place_planted_link(&study->view.territory, &found->links) &&
	       find(study, path, found);
}

static bool is_too_wide(const struct study *study, const char *path)
{
	return holds_any(path, &study->private) || place_holds_home(study->pool, path) ||
	       text_equal(path, "/dev");
}

/* `name` leads to `path`. The line is commented out if there is a `doubt`. */
static void add_readable(struct study *study, const char *name, const char *path, const char *why,
			 const char *doubt)
{
	const bool is_etc = text_starts(name, "/etc/") && !strpbrk(name, "*?[\\");
	const char *const key = is_etc ? "fs.etc" : "fs.ro";
	const char *const value = is_etc ? name + strlen("/etc/") : name;
	if (!text_equal(name, path))
		why = pool_printf(study->pool, "leads to %s; %s",
				  draft_short_path(study->pool, path), why);
	if (doubt)
		draft_offer(study->draft, key, value, doubt);
	else if (draft_grant(study->draft, key, value, why))
		remember(study, &study->learned.granted, path);
}

/* Returns whether the resolved path is part of a toolchain, which is then granted. */
static bool learn_toolchain(struct study *study, const char *path, const char *name)
{
	const char *const why = pool_printf(study->pool, "the toolchain of %s", name);
	VECTOR_EACH(dir, &study->usual) {
		if (path_within(path, *dir) && !text_has_word("bin lib", path_name(*dir))) {
			add_readable(study, *dir, *dir, why, NULL);
			remember(study, &study->learned.prefixes, *dir);
			return true;
		}
	}
	const struct toolchain_paths parts = toolchains_around(&study->view, path);
	VECTOR_EACH(part, &parts) {
		if (text_equal(path_name(part->path), "bin"))
			remember(study, &study->learned.prefixes,
				 path_parent(study->pool, part->path));
		if ((part->links.count || !is_shown(study, part->path)) &&
		    !is_settled(study, part->path) && !credentials_in_name(part->path))
			add_readable(study,
				     part->links.count ? part->links.items[0].path : part->path,
				     part->path, why, NULL);
	}
	return parts.count;
}

static bool has_link(const struct study *study, const char *path)
{
	const struct entry *const holder = view_find(&study->view, path);
	return path_within_any(path, &study->learned.granted) ||
	       (holder && (holder->kind == ENTRY_HOST || holder->kind == ENTRY_LINK)) ||
	       (path_within(path, "/etc") && etc_copy_shows(&study->view, study->etc, path));
}

/* Once the place where `name` leads is shown, adds the symlinks on the way. */
static void learn_links(struct study *study, const char *name, const struct resolved *found,
			const char *why)
{
	VECTOR_EACH(link, &found->links) {
		struct resolved target;
		if (!has_link(study, link->path))
			learn_toolchain(study, link->path, path_name(name));
		if (has_link(study, link->path))
			continue;
		if (find(study, link->path, &target) && is_shown(study, target.path))
			add_readable(study, link->path, target.path, why, NULL);
		else
			add_readable(study, name, found->path, why, NULL);
		remember(study, &study->learned.granted, link->path);
	}
}

static bool has_note_within(const struct study *study, enum note_kind kind, const char *dir)
{
	VECTOR_EACH(note, study->notes)
		if (note->kind == kind && path_within(note->text, dir))
			return true;
	return false;
}

/* Offers what is no plain file or folder. Returns whether it was such a thing. */
static bool offer_special(struct study *study, const struct resolved *found)
{
	const mode_t mode = found->info.st_mode;
	if (S_ISCHR(mode) || S_ISBLK(mode))
		draft_offer(study->draft, "fs.device", found->path, "a device of the host's");
	else if (!S_ISREG(mode) && !S_ISDIR(mode))
		draft_offer(study->draft, "fs.rw", found->path,
			    "it leads to a program outside the jail");
	return !S_ISREG(mode) && !S_ISDIR(mode);
}

/* Returns whether the path is of a kind that is never granted unasked. */
static bool withhold(struct study *study, const char *name, const struct resolved *found)
{
	const char *const path = found->path;
	if (offer_special(study, found) || is_too_wide(study, path))
		return true;
	if (text_equal(path_name(path), ".git") &&
	    path_within(study->view.task_source, path_parent(study->pool, path))) {
		draft_offer(study->draft, "fs.repo", "yes",
			    "it looked for the enclosing repository; this shows all its history");
	} else if (credentials_in_name(name) || credentials_in_name(path)) {
		add_readable(study, name, path, "", "it looks like a credential");
		if (S_ISREG(found->info.st_mode) && study->draft->offered > study->withheld.count)
			remember(study, &study->withheld, path);
	} else if (path_within(path, "/sys") || path_within(path, "/run") ||
		   path_within(path, "/dev")) {
		add_readable(study, path, path, "",
			     "the host's own state; most programs do without");
	} else {
		return false;
	}
	return true;
}

/* Only toolchains count unless `why` is given. */
static void learn_path(struct study *study, const char *name, const char *why)
{
	struct resolved found;
	/* glibc tries this file in every program, and needs it in none. */
	if (text_equal(name, "/etc/locale.alias") || !find(study, name, &found))
		return;
	name = found.links.count ? name : found.path;
	if (!etc_copy_shows(&study->view, study->etc, found.path) && withhold(study, name, &found))
		return;
	if (!is_shown(study, found.path)) {
		const bool is_toolchain = learn_toolchain(study, found.path, path_name(name));
		/* What the job made for itself, it could not write once that is read-only. */
		if (!is_toolchain && why && !has_note_within(study, NOTE_MADE, name))
			add_readable(study, text_starts(name, "/etc/") ? name : found.path,
				     found.path, why,
				     credentials_in_path(study->pool, found.path, &study->budget));
	}
	if (is_shown(study, found.path))
		learn_links(study, name, &found, why ? why : "it looked for this");
}

/* Finds a program as the caller's shell would, and grants its folder on the PATH. */
static const char *learn_command(struct study *study, const char *name)
{
	char *const path = pool_alloc(study->pool, PATH_MAX);
	struct resolved dir;
	if (search_program(getenv("PATH"), name, path) != 0 || path[0] != '/')
		return NULL;
	const char *const entry = path_normalize(study->pool, path_parent(study->pool, path));
	if (!find_trusted(study, entry, &dir))
		return path;
	const char *const why = pool_printf(study->pool, "your PATH finds %s here", name);
	if (!is_shown(study, dir.path) && !withhold(study, entry, &dir) &&
	    !learn_toolchain(study, dir.path, name))
		add_readable(study, dir.path, dir.path, why, NULL);
	if (is_shown(study, dir.path))
		learn_links(study, entry, &dir, why);
	return path_join(study->pool, entry, name);
}

/* The loader that an ELF file names within its first bytes, or NULL. */
static const char *find_loader(const char *head)
{
	Elf64_Ehdr file;
	Elf64_Phdr part;
	memcpy(&file, head, sizeof(file));
	for (size_t i = 0, at = file.e_phoff; i < file.e_phnum && at < HEAD_BYTES - sizeof(part);
	     i++, at += sizeof(part)) {
		memcpy(&part, head + at, sizeof(part));
		if (part.p_type == PT_INTERP && part.p_offset < HEAD_BYTES)
			return head + part.p_offset;
	}
	return NULL;
}

/* The kernel opens a program's interpreter by itself, so no note names that. */
static const char *find_interpreter(struct study *study, const char *path)
{
	char *const head = pool_alloc(study->pool, HEAD_BYTES + 1);
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || pread(fd, head, HEAD_BYTES, 0) < 0)
		return NULL;
	if (text_starts(head, ELFMAG))
		return find_loader(head);
	head[strcspn(head, "\n")] = '\0';
	const struct strings words =
		text_words(study->pool, text_starts(head, "#!") ? head + 2 : "", " \t");
	if (words.count && !text_equal(path_name(words.items[0]), "env"))
		return words.items[0];
	for (size_t i = 1; i < words.count; i++)
		if (words.items[i][0] != '-' && !strchr(words.items[i], '='))
			return words.items[i][0] == '/' ? words.items[i]
							: learn_command(study, words.items[i]);
	return NULL;
}

/* Only a file that the job can read is read here. */
static void learn_program(struct study *study, const char *name)
{
	struct resolved real;
	for (int i = 0; name && name[0] == '/' && i <= INTERPRETERS_MAX; i++) {
		learn_path(study, path_normalize(study->pool, name), "a program that it ran");
		if (path_resolve(study->pool, name, &real, ERROR_IGNORED) < 0 ||
		    !S_ISREG(real.info.st_mode) ||
		    !(is_shown(study, real.path) ||
		      (study->view.shows_task && path_within(real.path, study->view.task_source))))
			return;
		remember(study, &study->learned.code, real.path);
		name = find_interpreter(study, real.path);
	}
}

/* The host's name for a file that the jail shows, or NULL. */
static const char *find_source(const struct study *study, const char *target)
{
	const struct entry *const entry = view_find(&study->view, target);
	return entry && entry->kind == ENTRY_HOST && !entry->is_own
		       ? path_rebase(study->pool, target, entry->target, entry->source)
		       : NULL;
}

static void learn_write(struct study *study, const char *name)
{
	struct resolved found;
	const struct entry *const entry = view_find(&study->view, name);
	/* Python tries this beside every module, and does well without. */
	if (strstr(name, "/__pycache__"))
		return;
	if (entry && entry->rank == RANK_TASK) {
		if (study->view.shows_task)
			draft_offer(study->draft, "fs.task", "write", "it tried to write there");
		return;
	}
	if ((!find(study, name, &found) && !find(study, path_parent(study->pool, name), &found)) ||
	    offer_special(study, &found) || is_too_wide(study, found.path) ||
	    path_within(found.path, "/sys") || has_note_within(study, NOTE_MADE, found.path))
		return;
	draft_offer(study->draft, "fs.rw", found.path,
		    credentials_in_name(found.path)
			    ? "it tried to write here, and it looks like a credential"
			    : "it tried to write here; that would change the host");
}

/* The passes go from wide grants to narrow ones, so that no line repeats what another covers. */
static void learn_toolchains(struct study *study, const struct note *note)
{
	if (note->kind == NOTE_COMMAND)
		learn_program(study, learn_command(study, note->text));
	else if (note->kind == NOTE_RUN)
		learn_program(study, note->text);
	else if (note->kind == NOTE_RAN)
		learn_program(study, find_source(study, note->text));
	else if (note->kind == NOTE_READ || note->kind == NOTE_LOOK)
		learn_path(study, note->text, NULL);
}

static void learn_files(struct study *study, const struct note *note)
{
	const char *source;
	if (note->kind == NOTE_READ)
		learn_path(study, note->text, "it tried to read this");
	else if (note->kind == NOTE_WRITE)
		learn_write(study, note->text);
	else if (note->kind == NOTE_CACHE)
		draft_grant(study->draft, "fs.cache", note->text,
			    "it wrote to this cache, and gets one of its own");
	else if (note->kind == NOTE_LOADED && (source = find_source(study, note->text)))
		remember(study, &study->learned.code, source);
}

/* A folder that was only looked at on the way to a grant will be there anyway. */
static void learn_looks(struct study *study, const struct note *note)
{
	if (note->kind == NOTE_LOOK && !holds_any(note->text, &study->learned.granted))
		learn_path(study, note->text, "it looked for this");
}

struct learned paths_learn(struct draft *draft, const struct view *view, const struct policy *usual,
			   const struct note_list *notes)
{
	static void (*const passes[])(struct study *, const struct note *) = { learn_toolchains,
									       learn_files,
									       learn_looks };
	AUTO_POOL struct pool scratch = { 0 };
	struct study study = { .draft = draft,
			       .pool = &scratch,
			       .etc = &(struct etc_known){ .pool = draft->pool },
			       .view = *view,
			       .notes = notes,
			       .private = toolchains_private(view),
			       .budget = SEARCHED_FILES_MAX };
	study.view.pool = &scratch;
	study.hidden = pattern_list(draft->pool, view->task_source, &view->policy->fs.hide);
	const uint64_t deadline_us = clock_after_ms(clock_now_us(), STUDY_MS_MAX);
	VECTOR_EACH(item, &usual->fs.ro) {
		struct resolved dir;
		if (find_trusted(&study, item->text, &dir) && S_ISDIR(dir.info.st_mode) &&
		    !is_too_wide(&study, dir.path))
			remember(&study, &study.usual, dir.path);
	}
	for (size_t i = 0; i < ARRAY_SIZE(passes); i++) {
		VECTOR_EACH(note, notes) {
			if (clock_now_us() > deadline_us)
				draft_remark(draft,
					     "It missed too many paths to look at them all.");
			else if (!draft_is_full(draft))
				passes[i](&study, note);
			pool_free(&scratch);
		}
	}
	VECTOR_EACH(path, &study.withheld)
		if (path_within_any(*path, &study.learned.granted))
			draft_grant(draft, "fs.hide", *path,
				    "it looks like a credential, and lies in a granted folder");
	return study.learned;
}
