#include "image/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/file.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"
#include "layers/worker.h"

#define HEX_DIGITS "0123456789abcdef"

enum {
	FORMAT_VERSION = 1,
	RECORD_BYTES_MAX = 16 << 20,
	ID_LENGTH = 24,
};

static const char *part(const struct image_store *store, const char *folder, const char *name)
{
	return pool_printf(store->pool, "%s/%s/%s", store->path, folder, name);
}

const char *image_layer_dir(const struct image_store *store, const char *digest)
{
	return part(store, "layers", digest);
}

static bool is_hex(const char *text, size_t length)
{
	return strspn(text, HEX_DIGITS) == length && !text[length];
}

bool image_is_digest(const char *text)
{
	return is_hex(text, 64);
}

int image_store_find(struct pool *pool, bool makes, struct image_store *store, struct error *err)
{
	static const char *const folders[] = { "layers", "records", "names" };
	const char *const state = home_state_dir(pool);
	struct resolved found;
	if (!state)
		return error_set(err, 0, "images need a place; set HOME or XDG_STATE_HOME");
	*store = (struct image_store){ pool, path_join(pool, state, "images") };
	for (size_t i = 0; makes && i < ARRAY_SIZE(folders); i++)
		if (home_make_dir(pool, path_join(pool, store->path, folders[i])) < 0)
			return error_set(err, errno, "cannot make %s (XDG_STATE_HOME moves it)",
					 store->path);
	if (path_resolve(pool, store->path, &found, err) < 0)
		return -1;
	/* Whoever could enter it could run the layers' set-id files with this user's rights. */
	if (found.info.st_uid != geteuid() || (found.info.st_mode & (S_IRWXG | S_IRWXO)))
		return error_set(err, 0,
				 "%s is not this user's alone; chmod it to 700, or set "
				 "XDG_STATE_HOME to another folder",
				 found.path);
	store->path = found.path;
	return 0;
}

static bool take_strings(struct pool *pool, const json_t *array, struct strings *strings)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		const char *const text = json_string_value(json_array_get(array, i));
		if (!text)
			return false;
		VECTOR_PUSH(pool, strings, pool_strdup(pool, text));
	}
	return json_is_array(array);
}

static int read_record(const struct image_store *store, int fd, const char *id, struct image *image,
		       struct error *err)
{
	struct pool *const pool = store->pool;
	const char *const path = part(store, "records", id), *name = "", *created = "";
	struct bytes text;
	if (file_read_fd(pool, fd, path, RECORD_BYTES_MAX, &text, err) < 0)
		return -1;
	json_object_seed(1);
	json_auto_t *record = json_loadb(text.data, text.size, 0, NULL);
	json_t *layers = NULL, *environment = NULL;
	json_int_t size = 0;
	const json_int_t version = json_integer_value(json_object_get(record, "version"));
	if (version > FORMAT_VERSION)
		return error_set(err, 0,
				 "%s has format version %lld, which is newer than this release; "
				 "use a newer sbxrun",
				 path, version);
	*image = (struct image){ .id = id };
	bool is_whole =
		version == FORMAT_VERSION &&
		json_unpack(record, "{ss ss sI so so}", "name", &name, "created", &created,
			    "size_bytes", &size, "layers", &layers, "env", &environment) == 0 &&
		take_strings(pool, layers, &image->layers) && image->layers.count &&
		take_strings(pool, environment, &image->environment);
	VECTOR_EACH(digest, &image->layers)
		is_whole &= image_is_digest(*digest);
	image->name = pool_strdup(pool, name);
	image->created = pool_strdup(pool, created);
	image->size_bytes = (uint64_t)size;
	return is_whole ? 0 : error_set(err, 0, "%s is damaged; remove that file", path);
}

/* These two return NULL with errno if there is none. */
static const char *id_of_name(const struct image_store *store, const char *name)
{
	char *const id = pool_alloc(store->pool, ID_LENGTH + 2);
	if (readlink(part(store, "names", name), id, ID_LENGTH + 1) < 0)
		return NULL;
	errno = EBADMSG;
	return is_hex(id, ID_LENGTH) ? id : NULL;
}

static const char *id_of_box(struct pool *pool, const char *box_dir)
{
	char *const id = pool_alloc(pool, ID_LENGTH + 1);
	if (file_read_control(AT_FDCWD, path_join(pool, box_dir, IMAGE_PIN), id, ID_LENGTH + 1) < 0)
		return NULL;
	errno = EBADMSG;
	return is_hex(id, ID_LENGTH) ? id : NULL;
}

/* Returns the record, or -1 with errno. ENOENT may mean that it has just been removed. */
static int lock_record(const struct image_store *store, const char *id, int how)
{
	struct stat info;
	AUTO_CLOSE int fd = open(part(store, "records", id), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 || fstat(fd, &info) < 0)
		return -1;
	errno = ENOENT;
	return info.st_nlink ? fd_take(&fd) : -1;
}

static int refuse_missing(const char *name, struct error *err)
{
	if (errno != ENOENT)
		return error_set(err, errno, "cannot read the image %s", name);
	return error_set(
		err, 0, "there is no image %s; sbxrun image list shows those that there are", name);
}

static int pin(struct pool *pool, const char *box_dir, const char *id, struct error *err)
{
	AUTO_CLOSE int fd = open(box_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "cannot open %s", box_dir);
	return file_replace(pool, fd, IMAGE_PIN, text_bytes(pool_printf(pool, "%s\n", id)), err);
}

int image_open(const struct image_store *store, const char *name, const char *box_dir,
	       struct image *image, int *lock_fd, struct error *err)
{
	const char *const pinned = box_dir ? id_of_box(store->pool, box_dir) : NULL;
	if (box_dir && !pinned && errno != ENOENT)
		return error_set(err, errno, "cannot read %s/" IMAGE_PIN, box_dir);

	AUTO_CLOSE int fd = -1;
	const char *id = "";
	/* An import may replace the image between the two steps. */
	while (fd < 0) {
		const char *const tried = id;
		id = pinned ? pinned : id_of_name(store, name);
		if (id && text_equal(id, tried))
			errno = ENOENT;
		if (!id || text_equal(id, tried) ||
		    ((fd = lock_record(store, id, LOCK_SH)) < 0 && errno != ENOENT))
			return refuse_missing(name, err);
	}
	if (read_record(store, fd, id, image, err) < 0 ||
	    (lock_fd && box_dir && !pinned && pin(store->pool, box_dir, id, err) < 0))
		return -1;
	if (lock_fd)
		*lock_fd = fd_take(&fd);
	return 0;
}

static int lock_store(const struct image_store *store, int how, struct error *err)
{
	AUTO_CLOSE int fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0)
		return error_set(err, errno, "cannot lock %s", store->path);
	return fd_take(&fd);
}

int image_store_hold(const struct image_store *store, struct error *err)
{
	return lock_store(store, LOCK_SH, err);
}

static json_t *array_of(const struct strings *strings)
{
	json_t *const array = json_array();
	VECTOR_EACH(text, strings)
		json_array_append_new(array, json_string(*text));
	return array;
}

int image_publish(const struct image_store *store, struct image *image, struct error *err)
{
	struct pool *const pool = store->pool;
	char now[32];
	strftime(now, sizeof(now), "%Y-%m-%dT%H:%M:%SZ",
		 gmtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
	image->created = pool_strdup(pool, now);
	image->id = pool_printf(pool, "%016" PRIx64 "%08x", clock_read_ns(CLOCK_REALTIME),
				(unsigned)getpid());
	json_auto_t *record =
		json_pack("{si ss ss sI so so}", "version", FORMAT_VERSION, "name", image->name,
			  "created", now, "size_bytes", (json_int_t)image->size_bytes, "layers",
			  array_of(&image->layers), "env", array_of(&image->environment));
	AUTO_FREE char *text = json_dumps(record, 0);
	AUTO_CLOSE int fd = open(part(store, "records", ""), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (!text || fd < 0)
		return error_set(err, errno, "cannot write to %s", store->path);
	if (file_replace(pool, fd, image->id, text_bytes(pool_printf(pool, "%s\n", text)), err) < 0)
		return -1;
	/* Among the records, where a sweep removes it if this process is killed. */
	const char *const link = part(store, "records", pool_printf(pool, "%s.name", image->id));
	if (symlink(image->id, link) < 0 || rename(link, part(store, "names", image->name)) < 0)
		return error_set(err, errno, "cannot name the image in %s", store->path);
	return 0;
}

static int list_dir(struct pool *pool, const char *path, struct strings *names, struct error *err)
{
	*names = (struct strings){ 0 };
	if (file_list_dir(pool, AT_FDCWD, path, names) < 0 && errno != ENOENT)
		return error_set(err, errno, "cannot list %s", path);
	VECTOR_SORT(names, text_compare);
	return 0;
}

static int compare_images(const void *left, const void *right)
{
	const struct image *const a = left, *const b = right;
	const int order = strcmp(a->name, b->name);
	return order ? order : strcmp(a->id, b->id);
}

int image_list(const struct image_store *store, struct images *images, struct error *err)
{
	struct strings ids;
	*images = (struct images){ 0 };
	if (list_dir(store->pool, part(store, "records", ""), &ids, err) < 0)
		return -1;
	VECTOR_KEEP(id, &ids, is_hex(*id, ID_LENGTH));
	VECTOR_EACH(id, &ids) {
		struct image image;
		const char *const path = part(store, "records", *id);
		AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0 && errno == ENOENT)
			continue;
		if (fd < 0)
			return error_set(err, errno, "cannot open %s", path);
		if (read_record(store, fd, *id, &image, err) < 0)
			return -1;
		VECTOR_PUSH(store->pool, images, image);
	}
	VECTOR_SORT(images, compare_images);
	return 0;
}

bool image_is_current(const struct image_store *store, const struct image *image)
{
	const char *const id = id_of_name(store, image->name);
	return id && text_equal(id, image->id);
}

int image_list_boxes(const struct image_store *store, const char *id, struct strings *boxes,
		     struct error *err)
{
	struct pool *const pool = store->pool;
	const char *const dir = path_join(pool, home_state_dir(pool), "boxes");
	struct strings names = { 0 };
	const char *before;
	/* A box may be forked and then removed meanwhile, so the listing must have stood still. */
	do {
		before = text_list(pool, &names, "/");
		*boxes = (struct strings){ 0 };
		VECTOR_EACH(name, &names) {
			const char *const pinned = id_of_box(pool, path_join(pool, dir, *name));
			if (!pinned && errno != ENOENT && errno != ENOTDIR && errno != EBADMSG)
				return error_set(err, errno, "cannot read the box %s", *name);
			if (pinned && text_equal(pinned, id))
				VECTOR_PUSH(pool, boxes, *name);
		}
		if (list_dir(pool, dir, &names, err) < 0)
			return -1;
	} while (!boxes->count && !text_equal(before, text_list(pool, &names, "/")));
	return 0;
}

/* Returns the record, locked so that nothing can start to use it. If it is in use: EBUSY. */
static int claim(const struct image_store *store, const struct image *image, struct error *err)
{
	struct strings boxes;
	AUTO_CLOSE int fd = lock_record(store, image->id, LOCK_EX | LOCK_NB);
	if (fd < 0 && errno != EWOULDBLOCK)
		return error_set(err, errno, "cannot lock the image %s", image->name);
	if (image_list_boxes(store, image->id, &boxes, err) < 0)
		return -1;
	if (boxes.count)
		error_format(err, 0,
			     "the image %s is the root of %s %.600s; remove %s first, with "
			     "sbxrun box rm",
			     image->name, boxes.count == 1 ? "box" : "the boxes",
			     text_list(store->pool, &boxes, ", "),
			     boxes.count == 1 ? "that" : "those");
	else if (fd < 0)
		error_format(err, 0, "the image %s is the root of a running job; wait for its end",
			     image->name);
	else
		return fd_take(&fd);
	err->code = EBUSY;
	return -1;
}

int image_remove(const struct image_store *store, const char *name, struct error *err)
{
	struct images images;
	AUTO_CLOSE int store_fd = image_store_hold(store, err);
	if (store_fd < 0 || image_list(store, &images, err) < 0)
		return -1;
	VECTOR_KEEP(image, &images, text_equal(image->name, name));
	/* The oldest first, so that a refusal leaves the name as it was. */
	VECTOR_EACH(image, &images) {
		AUTO_CLOSE int fd = claim(store, image, err);
		if (fd < 0)
			return -1;
		if ((image_is_current(store, image) && unlink(part(store, "names", name)) < 0) ||
		    unlink(part(store, "records", image->id)) < 0)
			return error_set(err, errno, "cannot remove the image %s", name);
	}
	errno = ENOENT;
	return images.count ? 0 : refuse_missing(name, err);
}

/* Gives the layers of the records that stay. */
static int sweep_records(const struct image_store *store, struct strings *layers, struct error *err)
{
	struct images images;
	struct strings names;
	if (image_list(store, &images, err) < 0 ||
	    list_dir(store->pool, part(store, "records", ""), &names, err) < 0)
		return -1;
	VECTOR_EACH(name, &names)
		if (!is_hex(*name, ID_LENGTH))
			unlink(part(store, "records", *name));
	VECTOR_EACH(image, &images) {
		AUTO_CLOSE int fd =
			image_is_current(store, image) ? -1 : claim(store, image, ERROR_IGNORED);
		if (fd < 0 || unlink(part(store, "records", image->id)) < 0)
			VECTOR_APPEND(store->pool, layers, &image->layers);
	}
	VECTOR_SORT(layers, text_compare);
	return 0;
}

int image_store_sweep(const struct image_store *store, struct error *err)
{
	struct strings needed = { 0 }, layers;
	AUTO_CLOSE int store_fd = lock_store(store, LOCK_EX | LOCK_NB, err);
	if (store_fd < 0)
		return err->code == EWOULDBLOCK ? 0 : -1;
	if (sweep_records(store, &needed, err) < 0 ||
	    list_dir(store->pool, image_layer_dir(store, ""), &layers, err) < 0)
		return -1;
	VECTOR_KEEP(layer, &layers, !text_is_in_sorted(&needed, *layer));
	VECTOR_EACH(layer, &layers) {
		/* After a kill, no import may take what is left of a layer for the whole. */
		const char *const path = image_layer_dir(store, *layer);
		const char *const doomed =
			image_layer_dir(store, pool_printf(store->pool, "removed-%" PRIx64,
							   clock_read_ns(CLOCK_REALTIME)));
		if (rename(path, doomed) < 0)
			return error_set(err, errno, "cannot remove %s", path);
		if (worker_remove_folder(doomed, err) < 0)
			return -1;
	}
	return 0;
}
