#include "git/disarm_settings.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/allowed.h"
#include "git/files.h"
#include "git/index.h"

/* A push to a folder runs that repository's hooks, so it must be one that is disarmed too. */
static bool is_harmless_folder(const struct disarm_place *place, const char *path)
{
	struct pool *const pool = place->aside->pool;
	const char *const top = place->task_dir;
	struct resolved found;
	struct error missing;
	path = path_join(pool, place->work_tree ? place->work_tree : place->git_dir, path);
	if (aside_resolve(place->aside, path, &found, &missing) < 0)
		return missing.code == ENOENT && !aside_is_writable(place->aside, found.path);
	const char *const folder =
		text_ends(found.path, "/.git") ? path_parent(pool, found.path) : found.path;
	return !aside_is_writable(place->aside, found.path) || text_equal(folder, top) ||
	       text_equal(path_parent(pool, folder), top);
}

static bool is_harmless_address(const struct disarm_place *place, const char *address)
{
	const size_t length = strcspn(address, ":/");
	if (text_starts(address, "file:///"))
		return !strchr(address, '%') &&
		       is_harmless_folder(place, address + strlen("file://"));
	/* Any other scheme, and "NAME::", start the program git-remote-NAME. */
	if (text_starts(address + length, "://"))
		return text_has_word("https http ssh git",
				     pool_strndup(place->aside->pool, address, length));
	if (address[length] == ':')
		return address[length + 1] != ':';
	return address[0] != '~' && is_harmless_folder(place, address);
}

/* A checkout writes to the work tree, so that must not be just any folder. */
static bool is_own_work_tree(const struct disarm_place *place, const char *value)
{
	struct resolved found;
	struct error missing;
	if (aside_resolve(place->aside, path_join(place->aside->pool, place->git_dir, value),
			  &found, &missing) < 0)
		return false;
	if (!place->may_name_work_tree)
		return place->work_tree && text_equal(found.path, place->work_tree);
	const char *const back = gitfile_git_dir(place->aside->pool, found.path);
	return back && text_equal(back, place->git_dir) &&
	       aside_is_writable(place->aside, found.path);
}

/* A submodule's git dir must be below "modules", where it is disarmed along with this one. */
static bool is_own_module(const struct disarm_place *place, const char *value)
{
	const char *const base = place->work_tree ? place->work_tree : place->git_dir;
	return !strstr(value, "..") &&
	       path_within(path_join(place->aside->pool, base, value),
			   path_join(place->aside->pool, place->git_dir, "modules"));
}

static bool is_harmless(const struct disarm_place *place, const struct git_settings *all,
			const struct git_setting *setting)
{
	if (gitconfig_is(setting, "core", "worktree"))
		return is_own_work_tree(place, setting->value);
	if (text_equal(setting->section, "submodule") && text_equal(setting->key, "gitdir"))
		return is_own_module(place, setting->value);
	if (!gitallowed_is_address(setting))
		return gitallowed_is_plain(setting);
	if (text_ends(setting->key, "url"))
		return is_harmless_address(place, setting->value);
	/* Git takes the name of a remote that has no address for a path. */
	const char *const url = gitconfig_get(all, "remote", setting->value, "url");
	return text_equal(setting->value, ".") ||
	       is_harmless_address(place, url ? url : setting->value);
}

static void write_back(const struct disarm_place *place, const struct resolved *old,
		       const struct git_settings *kept)
{
	const char *const text = gitconfig_format(place->aside->pool, kept);
	struct error err;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, old->path, O_WRONLY | O_CREAT | O_EXCL);
	/* Root's jail ran as the folder's owner, whose git must still read the file. */
	if (fd >= 0 && fchmod(fd, (old->info.st_mode & 0666) | S_IRUSR) == 0 &&
	    (geteuid() != 0 || fchown(fd, old->info.st_uid, old->info.st_gid) == 0) &&
	    file_write_all(fd, text, strlen(text)) == 0)
		return;
	error_format(&err, errno, "%s is set aside, and its harmless settings cannot be put back",
		     old->path);
	aside_note_failure(place->aside, &err);
}

size_t disarm_settings(const struct disarm_place *place, const char *name)
{
	struct pool *const pool = place->aside->pool;
	struct resolved file = { .path = path_join(pool, place->git_dir, name) };
	struct git_settings all = { 0 }, kept = { 0 };
	struct bytes text = { 0 };
	struct error err;
	if (lstat(file.path, &file.info) < 0 || !S_ISREG(file.info.st_mode))
		return GITINDEX_SHA1_BYTES;
	aside_unlock(place->aside, file.path);

	/* Git ends a name at a NUL, and so can read a harmless-looking key as another one. */
	const char *reason = file.info.st_nlink > 1 ? DISARM_HARD_LINK : NULL;
	if (gitfile_read(pool, AT_FDCWD, file.path, GITCONFIG_MAX_BYTES, &text, &err) <= 0 ||
	    gitconfig_parse(pool, text, &all, &err) < 0 || strlen(text.data) != text.size)
		reason = "it cannot be read as git's settings";
	VECTOR_EACH(setting, &all) {
		if (is_harmless(place, &all, setting))
			VECTOR_PUSH(pool, &kept, *setting);
		else if (!reason)
			reason = pool_printf(
				pool,
				"git on the host would obey settings such as %.40s.%.40s, "
				"which are not known to be harmless (the others are kept)",
				setting->section, setting->key);
	}
	if (reason && aside_move(place->aside, file.path, reason))
		write_back(place, &file, &kept);
	return gitconfig_is_sha256(&kept) ? GITINDEX_SHA256_BYTES : GITINDEX_SHA1_BYTES;
}
