/*
 * A prefix, the folder above a `bin`, often holds secrets beside its programs: ~/.cargo has a
 * registry's token, and Maven's conf has passwords. So only the parts named below are granted.
 */
#include "plan/toolchains.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/text.h"
#include "policy/place.h"

#define PROGRAM_DIRS "bin sbin shims condabin"

/* The parts of a prefix that has the marker. Every prefix has ".". */
static const struct layout {
	const char *marker, *parts;
} layouts[] = {
	{ ".", "bin sbin lib lib32 lib64 libexec include share pyvenv.cfg" },
	{ "conda-meta",
	  "condabin compiler_compat ssl/cacert.pem ssl/cert.pem ssl/openssl.cnf fonts "
	  "etc/fonts x86_64-conda-linux-gnu aarch64-conda-linux-gnu go" },
	/* Go, a JDK, Maven, Homebrew */
	{ "pkg/tool", "pkg src api go.env VERSION" },
	{ "release",
	  "release jmods jre conf/security conf/logging.properties conf/net.properties" },
	{ "boot", "boot conf/logging" },
	{ "Cellar", "Cellar opt" },
	/* pyenv, rbenv, asdf and their like */
	{ "shims", "shims version versions installs plugins pyenv.d rbenv.d nodenv.d" },
};

/* Every package in these is readable by all, and needs others by their absolute paths. */
static const char *const stores[] = { "/nix/store", "/gnu/store" };

struct search {
	struct pool *pool;
	const struct strings *territory;
	struct strings private; /* no grant may be one of these folders, or lie above one */
	struct strings prefixes;
	struct toolchain_paths found;
};

static void add_private(struct pool *pool, struct strings *folders, const char *path)
{
	const char *const real = path && path[0] == '/' ? place_find(pool, "/", path).path : NULL;
	if (real)
		VECTOR_PUSH(pool, folders, real);
}

static struct strings list_private(struct pool *pool, const char *task_dir)
{
	static const char *const of_system[] = { "/tmp", "/var/tmp", "/var/lib", "/run", "/etc" };
	static const char *const of_home[] = { ".",	  ".local/share", ".local/state",
					       ".config", ".cache",	  ".cargo",
					       ".ssh",	  ".gnupg",	  ".aws" };
	static const char *const variables[] = { "XDG_DATA_HOME", "XDG_STATE_HOME",
						 "XDG_CONFIG_HOME", "XDG_CACHE_HOME",
						 "CARGO_HOME" };
	const char *const home = home_dir(pool);
	struct strings folders = { 0 };
	VECTOR_PUSH(pool, &folders, task_dir);
	for (size_t i = 0; i < ARRAY_SIZE(of_system); i++)
		VECTOR_PUSH(pool, &folders, of_system[i]);
	for (size_t i = 0; home && i < ARRAY_SIZE(of_home); i++)
		add_private(pool, &folders, path_join(pool, home, of_home[i]));
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		add_private(pool, &folders, getenv(variables[i]));
	return folders;
}

static bool is_system(const char *path)
{
	return path_within(path, "/usr") || path_within(path, "/bin") || path_within(path, "/sbin");
}

/* Private folders are never granted. Nor is what jails can write, which has its own grant. */
static bool may_grant(const struct search *search, const struct resolved *path)
{
	VECTOR_EACH(folder, &search->private)
		if (path_within(*folder, path->path))
			return false;
	return !place_in_territory(search->territory, path->path) &&
	       !place_planted_link(search->territory, &path->links);
}

static void grant(struct search *search, const struct resolved *path)
{
	struct resolved store;
	if (!may_grant(search, path) || (is_system(path->path) && !path->links.count))
		return;
	VECTOR_PUSH(search->pool, &search->found, *path);
	for (size_t i = 0; i < ARRAY_SIZE(stores); i++)
		if (path_within(path->path, stores[i]) &&
		    path_resolve(search->pool, stores[i], &store, &(struct error){ 0 }) == 0)
			VECTOR_PUSH(search->pool, &search->found, store);
}

/* A symlink that leaves the prefix is not followed: another project's jail may have made it. */
static bool find_part(const struct search *search, const struct resolved *prefix, const char *name,
		      struct resolved *part)
{
	return path_resolve_below(search->pool, prefix, name, part, &(struct error){ 0 }) == 0 &&
	       path_within(part->path, prefix->path) &&
	       (!part->links.count || text_starts(path_name(part->path), "lib"));
}

static void add_prefix(struct search *search, const char *path)
{
	struct pool *const pool = search->pool;
	struct resolved prefix, part;
	VECTOR_EACH(known, &search->prefixes)
		if (text_equal(*known, path))
			return;
	VECTOR_PUSH(pool, &search->prefixes, path);
	/* ~/lib and ~/share are the user's own files, and /var/lib is the system's. */
	if (is_system(path) || place_holds_home(pool, path) || text_equal(path, "/var") ||
	    path_resolve(pool, path, &prefix, &(struct error){ 0 }) < 0)
		return;

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		if (i > 0 && !find_part(search, &prefix, layouts[i].marker, &part))
			continue;
		char *rest = pool_strdup(pool, layouts[i].parts);
		for (const char *name; (name = strsep(&rest, " "));)
			if (find_part(search, &prefix, name, &part))
				grant(search, &part);
	}
}

static void add_prefix_of(struct search *search, const char *program_dir)
{
	if (text_has_word(PROGRAM_DIRS, path_name(program_dir)))
		add_prefix(search, path_parent(search->pool, program_dir));
}

static void add_program(struct search *search, const struct resolved *program)
{
	if (is_system(program->path) || !S_ISREG(program->info.st_mode) ||
	    !(program->info.st_mode & S_IXUSR) || !may_grant(search, program))
		return;
	grant(search, program);
	add_prefix_of(search, path_parent(search->pool, program->path));
}

/*
 * The folders where installers put symlinks. Any other may be a project's, in which a jail could
 * have made a link to any program.
 */
static bool is_for_installers(struct pool *pool, const char *entry)
{
	const char *const home = home_dir(pool), *const dir = path_normalize(pool, entry);
	return is_system(dir) ||
	       (home &&
		(text_equal(dir, path_normalize(pool, path_join(pool, home, "bin"))) ||
		 text_equal(dir, path_normalize(pool, path_join(pool, home, ".local/bin")))));
}

static void add_linked_programs(struct search *search, const struct resolved *dir)
{
	AUTO_CLOSEDIR DIR *listing = file_open_dir(AT_FDCWD, dir->path);
	for (const struct dirent *item; listing && (item = file_next_entry(listing));) {
		struct resolved program;
		mode_t type;
		if (file_entry_type(listing, item, &type) == 0 && S_ISLNK(type) &&
		    path_resolve_below(search->pool, dir, item->d_name, &program,
				       &(struct error){ 0 }) == 0 &&
		    !path_within(program.path, dir->path))
			add_program(search, &program);
	}
}

/* A virtual environment's link is followed wherever it is, but only to a Python installation. */
static void add_interpreter(struct search *search, const struct resolved *dir)
{
	struct resolved python;
	if (path_resolve_below(search->pool, dir, "python3", &python, &(struct error){ 0 }) < 0 ||
	    !(text_starts(path_name(python.path), "python") ||
	      text_starts(path_name(python.path), "pypy")))
		return;
	const struct path_links links = python.links;
	python.links = (struct path_links){ 0 };
	VECTOR_EACH(link, &links)
		if (!place_in_territory(search->territory, link->path))
			VECTOR_PUSH(search->pool, &python.links, *link);
	add_program(search, &python);
}

static void add_entry(struct search *search, const char *entry)
{
	struct resolved dir;
	/* These have thousands of programs, and all that they need is in the system's folders. */
	if (entry[0] != '/' || text_has_word("/usr/bin /usr/sbin /bin /sbin", entry) ||
	    path_resolve(search->pool, entry, &dir, &(struct error){ 0 }) < 0 ||
	    !S_ISDIR(dir.info.st_mode))
		return;
	add_interpreter(search, &dir);
	/* Another project's jail may have made its .venv/bin a symlink to any folder. */
	const char *const name = path_name(dir.path);
	if (!may_grant(search, &dir) ||
	    (!text_equal(name, path_name(path_normalize(search->pool, entry))) &&
	     !text_has_word(PROGRAM_DIRS, name)))
		return;
	grant(search, &dir);
	add_prefix_of(search, dir.path);
	if (is_for_installers(search->pool, entry))
		add_linked_programs(search, &dir);
}

struct toolchain_paths toolchains_find(struct pool *pool, const char *task_dir,
				       const struct strings *territory)
{
	struct search search = { .pool = pool,
				 .territory = territory,
				 .private = list_private(pool, task_dir) };
	const char *const path = getenv("PATH");
	char *rest = pool_strdup(pool, path ? path : "");
	for (const char *entry; (entry = strsep(&rest, ":"));)
		add_entry(&search, entry);
	return search.found;
}
