/* sbxrun-image VERSION NAME SOURCE MAX_BYTES quiet|loud: see import.h. Only sbxrun starts it. */
#include <fcntl.h>
#include <fts.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "image/fold.h"
#include "image/layer.h"
#include "image/manifest.h"
#include "layers/layer.h"
#include "layers/worker.h"
#include "policy/image.h"

enum {
	MEASURE_EVERY_US = 50000
};

static int add_only_layer(struct import *import, const struct draft_layer *layer, const char *tag,
			  struct error *err)
{
	if (tag)
		return error_set(err, 0, "it is a root file system, which has no tags");
	return layer_keep(import, layer, err) < 0 ? -1 : layer_add(import, layer->digest, err);
}

static int open_folder(const char *path, struct error *err)
{
	const int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? error_set(err, errno, "cannot open %s", path) : fd;
}

static int import_folder(struct import *import, const char *path, const char *tag,
			 struct error *err)
{
	struct draft_layer layer;
	AUTO_CLOSE int fd = open_folder(path, err);
	if (fd < 0)
		return -1;
	if (manifest_is_in(fd))
		return manifest_import(import, fd, tag, err);
	AUTO_FREE char *real = realpath(path, NULL);
	if (real && path_within(import->draft, real))
		return error_set(
			err, 0,
			"it holds sbxrun's own state; name the folder of a root file system");
	if (layer_unpack(import, &(struct layer_source){ "folder", path, .fd = -1 }, &layer, err) <
	    0)
		return -1;
	return add_only_layer(import, &layer, tag, err);
}

/* Only its files tell whether an archive is a root file system, or holds the layers of one. */
static int import_archive(struct import *import, int archive_fd, const char *tag, struct error *err)
{
	struct draft_layer layer;
	if (isatty(archive_fd))
		return error_set(err, 0, "that is a terminal; pipe an archive in");
	if (layer_unpack(import, &(struct layer_source){ "archive", .fd = archive_fd }, &layer,
			 err) < 0)
		return -1;
	AUTO_CLOSE int fd = open_folder(path_join(import->pool, layer.dir, IMAGE_FILES), err);
	if (fd < 0)
		return -1;
	return manifest_is_in(fd) ? manifest_import(import, fd, tag, err)
				  : add_only_layer(import, &layer, tag, err);
}

static _Noreturn void exec_skopeo(const struct import *import, const char *source,
				  const char *place)
{
	const char *const words[] = { "skopeo",
				      "copy",
				      import->is_quiet ? "--quiet" : "--quiet=false",
				      "--remove-signatures",
				      source,
				      place,
				      NULL };
	/* This fails only where the caller's own limit is lower. */
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ import->max_bytes, import->max_bytes });
	/* The layout is named from its own folder, since skopeo splits a path at ":". */
	if (process_reset_signals() == 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
		execvp(words[0], (char *const *)words);
	_exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

static uint64_t measure_folder(const char *dir)
{
	uint64_t bytes = 0;
	FTS *const walk =
		fts_open((char *const[]){ (char *)dir, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return 0;
	for (const FTSENT *entry; (entry = fts_read(walk));)
		bytes += entry->fts_info == FTS_F ? (uint64_t)entry->fts_statp->st_size : 0;
	fts_close(walk);
	return bytes;
}

/* The kernel's limit is for each file, and an image can have any number. Returns skopeo's status.
 */
static int watch_download(const struct import *import, pid_t pid, const char *dir,
			  struct error *err)
{
	for (int status;; usleep(MEASURE_EVERY_US)) {
		const pid_t ended = waitpid(pid, &status, WNOHANG);
		if (ended < 0)
			return error_set(err, errno, "cannot wait for skopeo");
		if (measure_folder(dir) > import->max_bytes)
			break;
		if (ended)
			return process_shell_status(status);
	}
	if (waitpid(pid, NULL, WNOHANG) == 0 && kill(pid, SIGKILL) == 0)
		process_reap(pid);
	return error_set(err, 0,
			 "its download is larger than %s; if it is meant to be, raise --max-size",
			 units_describe(import->pool, UNIT_BYTES, import->max_bytes));
}

static int import_from_registry(struct import *import, const char *source, struct error *err)
{
	const char *const dir = layer_new_draft(import, err);
	if (!dir)
		return -1;
	const pid_t pid = process_fork_bound();
	if (pid == 0 && chdir(dir) < 0)
		_exit(EXIT_NOT_EXECUTABLE);
	if (pid == 0)
		exec_skopeo(import, source, "oci:" IMAGE_FILES);
	if (pid < 0)
		return error_set(err, errno, "cannot start skopeo");
	layer_note_user(import->draft, pid, ERROR_IGNORED);
	const int status = watch_download(import, pid, dir, err);
	if (status < 0)
		return -1;
	if (status == EXIT_NOT_FOUND)
		return error_set(err, 0,
				 "pulling needs skopeo, which is not on the PATH outside the "
				 "current folder; install it");
	if (status)
		return error_set(err, 0, "skopeo failed, with status %d", status);
	return import_folder(import, path_join(import->pool, dir, IMAGE_FILES), NULL, err);
}

/* A path may hold a ":" too, so the tag starts after the longest part that names a file. */
static const char *split_tag(char *source)
{
	if (access(source, F_OK) == 0)
		return NULL;
	for (size_t at = strlen(source); at-- > 0;) {
		if (source[at] != ':')
			continue;
		source[at] = '\0';
		if (text_equal(source, "-") || access(source, F_OK) == 0)
			return source + at + 1;
		source[at] = ':';
	}
	return NULL;
}

static int import_source(struct import *import, const char *source, struct error *err)
{
	struct stat info;
	if (text_starts(source, IMPORT_REGISTRY))
		return import_from_registry(import, source, err);
	char *const path = pool_strdup(import->pool, source);
	const char *const tag = split_tag(path);
	if (text_equal(path, "-"))
		return import_archive(import, STDIN_FILENO, tag, err);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return error_set(err, 0,
				 "there is no such file or folder; for an image in a registry, "
				 "write " IMPORT_REGISTRY "NAME");
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot open it");
	return S_ISDIR(info.st_mode) ? import_folder(import, path, tag, err)
				     : import_archive(import, fd, tag, err);
}

static int import_held(struct import *import, const char *source, struct error *err)
{
	const struct stat draft = { .st_uid = geteuid(), .st_mode = S_IFDIR | 0700 };
	AUTO_CLOSE int store_fd = image_store_hold(&import->store, err);
	AUTO_CLOSE int lease_fd = -1;
	if (store_fd < 0 || layer_lease(import->pool, &draft, &import->draft, &lease_fd, err) < 0)
		return -1;
	const int result = import_source(import, source, err) < 0 || fold_image(import, err) < 0 ||
					   layer_store_all(import, err) < 0
				   ? error_prefix(err, "cannot import %.200s", source)
				   : image_publish(&import->store, &import->image, err);
	/* The remover would do this too, but only after the caller has had its answer. */
	worker_remove_folder(import->draft, ERROR_IGNORED);
	return result;
}

static int run(struct pool *pool, char *const *args, struct error *err)
{
	struct import import = { .pool = pool,
				 .image.name = args[0],
				 .max_bytes = strtoull(args[2], NULL, 10),
				 .is_quiet = text_equal(args[3], "quiet") };
	signal(SIGPIPE, SIG_IGN);
	if (item_read(pool, &item_image_name, &import.image.name, err) < 0 ||
	    image_store_find(pool, true, &import.store, err) < 0)
		return -1;
	const int result = import_held(&import, args[1], err);
	/* This takes the layers of the image that had the name before. */
	image_store_sweep(&import.store, ERROR_IGNORED);
	if (result == 0 && !import.is_quiet)
		printf("imported %s (%s)\n", import.image.name,
		       units_round_size(pool, import.image.size_bytes));
	return result;
}

int main(int argc, char **argv)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err = { .text = IMPORT_PROGRAM " " PACKAGE_VERSION
						    " is started by sbxrun image "
						    "import, of the same release" };
	if (argc == 6 && text_equal(argv[1], PACKAGE_VERSION) && run(&pool, argv + 2, &err) == 0)
		return 0;
	fprintf(stderr, "sbxrun: %s\n", text_escape(&pool, err.text));
	return EXIT_REFUSED;
}
