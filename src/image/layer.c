#include "image/layer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "image/digest.h"
#include "image/read.h"
#include "image/unpack.h"
#include "layers/layer.h"

enum {
	PIPE_BYTES = 1 << 20,
	/* An import stops short of a full disk, which would harm the user's other programs. */
	SPARE_BYTES = 16 << 20,
	PROGRESS_MS = 200,
};

/* The tar on its way from the reader to the unpacker. */
struct passage {
	const struct import *import;
	const struct layer_source *source;
	int from_fd, to_fd;
	uint64_t bytes, max_bytes, next_progress_us;
	EVP_MD_CTX *digest;
};

static int refuse_size(const struct import *import, struct error *err)
{
	return error_set(err, 0,
			 "the image is larger than %s; if it is meant to be, raise --max-size",
			 units_describe(import->pool, UNIT_BYTES, import->max_bytes));
}

static void show_progress(struct passage *passage)
{
	if (clock_now_us() < passage->next_progress_us)
		return;
	passage->next_progress_us = clock_after_ms(clock_now_us(), PROGRESS_MS);
	fprintf(stderr, "%s: %" PRIu64 "M\r", passage->source->title, passage->bytes >> 20);
}

/* Returns 1 at the tar's end, or 0 if the unpacker has stopped reading. */
static int pass_on(struct passage *passage, struct error *err)
{
	static const char zeros[1536];
	const char *const draft = passage->import->draft;
	char block[128 << 10];
	struct statvfs disk;
	ssize_t size;
	while ((size = TEMP_FAILURE_RETRY(read(passage->from_fd, block, sizeof(block)))) > 0) {
		passage->bytes += (uint64_t)size;
		if (passage->bytes > passage->max_bytes)
			return refuse_size(passage->import, err);
		if (statvfs(draft, &disk) == 0 && disk.f_blocks &&
		    (uint64_t)disk.f_bavail * disk.f_frsize < SPARE_BYTES)
			return error_set(err, 0,
					 "the disk of %s is nearly full; make room, or set "
					 "XDG_STATE_HOME to a folder on another",
					 passage->import->store.path);
		digest_add(passage->digest, block, (size_t)size);
		if (file_write_all(passage->to_fd, block, (size_t)size) < 0)
			return 0;
		show_progress(passage);
	}
	if (size < 0)
		return error_set(err, errno, "cannot read it");
	/* Some tools leave a tar's end off. Where there is a digest, that shows if it is whole. */
	if (passage->source->digest)
		file_write_all(passage->to_fd, zeros, sizeof(zeros));
	return 1;
}

/* Starts a cell at one end of a new pipe, which becomes `*its_fd`. Returns the other end. */
static int start_piped(struct cell *cell, int *its_fd, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "cannot make a pipe");
	fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
	const bool writes = its_fd == &cell->out_fd;
	AUTO_CLOSE int given_fd = *its_fd = ends[writes];
	AUTO_CLOSE int kept_fd = ends[!writes];
	return cell_start(cell, err) < 0 ? -1 : fd_take(&kept_fd);
}

static int run_cells(struct passage *passage, struct cell *reader, struct cell *unpacker,
		     uint64_t *size_bytes, struct error *err)
{
	AUTO_CLOSE int from_fd = passage->from_fd = start_piped(reader, &reader->out_fd, err);
	if (from_fd < 0)
		return -1;
	AUTO_CLOSE int to_fd = passage->to_fd = start_piped(unpacker, &unpacker->in_fd, err);
	/* After a kill, the draft's remover waits until the unpacker has gone too. */
	if (to_fd < 0 || layer_note_user(passage->import->draft, unpacker->pid, err) < 0)
		return -1;
	const int has_ended = pass_on(passage, err);
	fd_close(&to_fd);
	if (has_ended < 0 || (has_ended && cell_wait(reader, NULL, err) < 0))
		return -1;
	if (cell_wait(unpacker, size_bytes, err) < 0)
		return err->code == EFBIG ? refuse_size(passage->import, err) : -1;
	return has_ended ? 0 : error_set(err, 0, "the process that unpacked it ended too soon");
}

const char *layer_new_draft(struct import *import, struct error *err)
{
	const char *const dir =
		pool_printf(import->pool, "%s/%u", import->draft, import->drafted++);
	/* Where the draft lies in a set-group-ID folder, the files would get another group. */
	const char *const files = path_join(import->pool, dir, IMAGE_FILES);
	if (mkdir(dir, 0700) == 0 && mkdir(files, 0700) == 0 &&
	    chown(files, (uid_t)-1, getegid()) == 0 && chmod(files, 0755) == 0)
		return dir;
	error_format(err, errno, "cannot make %s", dir);
	return NULL;
}

int layer_unpack(struct import *import, const struct layer_source *source,
		 struct draft_layer *layer, struct error *err)
{
	*layer = (struct draft_layer){ .dir = layer_new_draft(import, err) };
	if (!layer->dir)
		return -1;
	const char *const files = path_join(import->pool, layer->dir, IMAGE_FILES);
	const uint64_t max_bytes = import->max_bytes - import->image.size_bytes;
	const bool shows_progress = !import->is_quiet && isatty(STDERR_FILENO);
	struct cell reader = { .run = source->folder ? read_folder : read_archive,
			       .root = source->folder ? source->folder : files,
			       .in_fd = source->fd };
	struct cell unpacker = { unpack_tar, files, true, .out_fd = -1, .max_bytes = max_bytes };
	struct passage passage = { import, source, .max_bytes = max_bytes,
				   .next_progress_us = shows_progress ? 0 : CLOCK_NEVER,
				   .digest = digest_begin() };
	const int result = run_cells(&passage, &reader, &unpacker, &layer->size_bytes, err);
	cell_kill(&reader);
	cell_kill(&unpacker);
	layer->digest = digest_end(import->pool, passage.digest);
	if (result < 0 || (source->digest && digest_check(layer->digest, source->digest, err) < 0))
		return -1;
	if (!import->is_quiet)
		fprintf(stderr, "%s: %s unpacked\n", source->title,
			units_round_size(import->pool, layer->size_bytes));
	return 0;
}

int layer_keep(const struct import *import, const struct draft_layer *layer, struct error *err)
{
	struct pool *const pool = import->pool;
	const char *const size = pool_printf(pool, "%" PRIu64 "\n", layer->size_bytes);
	AUTO_CLOSE int fd = open(path_join(pool, layer->dir, IMAGE_SIZE),
				 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || file_write_all(fd, size, strlen(size)) < 0 ||
	    rename(layer->dir, path_join(pool, import->draft, layer->digest)) < 0)
		return error_set(err, errno, "cannot write to %s", import->draft);
	return 0;
}

const char *layer_find(const struct import *import, const char *digest)
{
	const char *const stored = image_layer_dir(&import->store, digest);
	return access(stored, F_OK) == 0 ? stored : path_join(import->pool, import->draft, digest);
}

int layer_add(struct import *import, const char *digest, struct error *err)
{
	struct pool *const pool = import->pool;
	struct image *const image = &import->image;
	const char *const dir = layer_find(import, digest);
	char size[32];
	if (file_read_control(AT_FDCWD, path_join(pool, dir, IMAGE_SIZE), size, sizeof(size)) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot read %s", dir);
	if (!text_is_listed(&image->layers, digest))
		image->size_bytes += strtoull(size, NULL, 10);
	if (image->size_bytes > import->max_bytes)
		return refuse_size(import, err);

	/* The kernel ignores this mark on a layer's top, and takes no layer twice. */
	if (getxattr(path_join(pool, dir, IMAGE_FILES), UNPACK_OPAQUE, NULL, 0) > 0)
		image->layers.count = 0;
	VECTOR_KEEP(lower, &image->layers, !text_equal(*lower, digest));
	VECTOR_PUSH(pool, &image->layers, pool_strdup(pool, digest));
	return 1;
}

int layer_store_all(struct import *import, struct error *err)
{
	/* After a power cut, a layer with files missing would pass for whole in every later import.
	 */
	AUTO_CLOSE int fd = open(import->draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || (import->drafted && syncfs(fd) < 0))
		return error_set(err, errno, "cannot write to %s", import->draft);
	VECTOR_EACH(digest, &import->image.layers) {
		/* The store may have had it, or another import may have brought it meanwhile. */
		const char *const place = image_layer_dir(&import->store, *digest);
		if (rename(layer_find(import, *digest), place) < 0 && errno != ENOTEMPTY &&
		    errno != EEXIST)
			return error_set(err, errno, "cannot store %s", place);
	}
	return 0;
}
