#include "policy/source.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/text.h"
#include "policy/item.h"
#include "policy/value.h"

static const char system_dir[] = "/etc/sbxrun/profiles";

/* The result of looking for a profile. */
enum found {
	FOUND_ERROR = -1,
	FOUND_NOTHING,
	FOUND_IN_CHAIN,
	FOUND_NEW,
};

struct strings source_dirs(struct pool *pool)
{
	struct strings dirs = { 0 };
	const char *const config = home_xdg_dir(pool, "XDG_CONFIG_HOME", ".config");
	if (config)
		VECTOR_PUSH(pool, &dirs, pool_printf(pool, "%s/sbxrun/profiles", config));
	VECTOR_PUSH(pool, &dirs, system_dir);
	return dirs;
}

const char *source_shipped_names(struct pool *pool, const char *separator)
{
	struct strings names = { 0 };
	for (const struct shipped_profile *shipped = shipped_profiles; shipped->name; shipped++)
		VECTOR_PUSH(pool, &names, shipped->name);
	return text_list(pool, &names, separator);
}

bool source_shipped(struct pool *pool, const char *name, struct source *source)
{
	for (const struct shipped_profile *shipped = shipped_profiles; shipped->name; shipped++) {
		if (!text_equal(shipped->name, name))
			continue;
		*source = (struct source){ .label = pool_printf(pool, "%s.ini", name),
					   .data = (const char *)shipped->data,
					   .size = shipped->size,
					   .shipped = shipped };
		return true;
	}
	return false;
}

static bool chain_holds(const struct source_chain *chain, const struct source *source)
{
	VECTOR_EACH(link, chain)
		if (link->shipped == source->shipped && link->device == source->device &&
		    link->inode == source->inode)
			return true;
	return false;
}

static struct source describe_file(const char *path, const struct stat *info)
{
	return (struct source){ .label = path,
				.regular = S_ISREG(info->st_mode),
				.device = info->st_dev,
				.inode = info->st_ino };
}

/* Only a file that was named by its path may be a pipe, which can keep the reader waiting. */
static enum found read_file(struct pool *pool, const struct source_chain *chain, const char *path,
			    bool may_wait, struct source *source, struct error *err)
{
	/* A second open of a FIFO would wait for a writer that has gone. */
	struct stat info;
	if (chain->count > 0 && stat(path, &info) == 0) {
		*source = describe_file(path, &info);
		if (chain_holds(chain, source))
			return FOUND_IN_CHAIN;
	}

	AUTO_CLOSE int fd =
		open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC | (may_wait ? 0 : O_NONBLOCK));
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot open the profile %.600s", path);
	*source = describe_file(path, &info);
	if (!may_wait && !source->regular)
		return error_set(err, 0, "the profile %s is not a regular file", path);

	struct bytes bytes;
	if (file_read_fd(pool, fd, path, SOURCE_SIZE_MAX, &bytes, err) < 0)
		return err->code == EFBIG
			       ? error_set(err, 0, "the profile %s is larger than 1 MiB", path)
			       : FOUND_ERROR;
	source->data = bytes.data;
	source->size = bytes.size;
	return FOUND_NEW;
}

static enum found read_path(struct pool *pool, const struct source_chain *chain, const char *path,
			    struct source *source, struct error *err)
{
	if (item_expand_home(pool, &path, err) < 0)
		return FOUND_ERROR;
	const char *const referrer = chain->count ? chain->items[chain->count - 1].label : "";
	const char *const slash = strrchr(referrer, '/');
	if (*path != '/' && slash)
		path = pool_printf(pool, "%.*s/%s", (int)(slash - referrer), referrer,
				   text_starts(path, "./") ? path + 2 : path);
	return read_file(pool, chain, path, true, source, err);
}

static enum found read_in_dir(struct pool *pool, const struct source_chain *chain, const char *dir,
			      const char *name, struct source *source, struct error *err)
{
	/*
	 * With lstat, a dangling link is an error rather than a quiet change of policy. A home
	 * folder that cannot be searched is passed over: it is another user's, left in HOME by su
	 * or setpriv.
	 */
	const char *const path = pool_printf(pool, "%s/%s.ini", dir, name);
	struct stat info;
	if (lstat(path, &info) < 0 && (errno == ENOENT || errno == ENOTDIR ||
				       (errno == EACCES && !text_equal(dir, system_dir))))
		return FOUND_NOTHING;
	return read_file(pool, chain, path, false, source, err);
}

static enum found read_name(struct pool *pool, const struct strings *dirs,
			    const struct source_chain *chain, const char *name,
			    struct source *source, struct error *err)
{
	if (strlen(name) + strlen(".ini") > NAME_MAX)
		return FOUND_NOTHING;
	enum found otherwise = FOUND_NOTHING;
	VECTOR_EACH(dir, dirs) {
		const enum found found = read_in_dir(pool, chain, *dir, name, source, err);
		if (found == FOUND_NEW || found == FOUND_ERROR)
			return found;
		if (found == FOUND_IN_CHAIN)
			otherwise = found;
	}
	if (!source_shipped(pool, name, source))
		return otherwise;
	return chain_holds(chain, source) ? FOUND_IN_CHAIN : FOUND_NEW;
}

static int refuse_loop(struct pool *pool, const struct source_chain *chain, const char *name,
		       struct error *err)
{
	const char *links = "";
	VECTOR_EACH(link, chain)
		links = pool_printf(pool, "%s%s -> ", links, link->label);
	return error_set(err, 0, "profiles extend each other in a loop: %s%s", links, name);
}

int source_read(struct pool *pool, const struct strings *dirs, const struct source_chain *chain,
		const char *name, struct source *source, struct error *err)
{
	enum found found = strchr(name, '/') ? read_path(pool, chain, name, source, err)
					     : read_name(pool, dirs, chain, name, source, err);
	if (found == FOUND_NOTHING)
		found = read_name(pool, dirs, chain, value_lower(pool, name), source, err);

	if (found == FOUND_NOTHING)
		return error_set(
			err, 0,
			"no profile named \"%.80s\" in %.400s, or among the shipped ones (%s); "
			"a file is named with a slash, as in ./%.80s",
			name, text_list(pool, dirs, ", "), source_shipped_names(pool, ", "), name);
	if (found == FOUND_IN_CHAIN)
		return refuse_loop(pool, chain, name, err);
	return found == FOUND_NEW ? 0 : -1;
}
