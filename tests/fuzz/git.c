/* What a jail can write in a git dir and sbxrun reads: the configuration, and the refs. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/path.h"
#include "box/repository_refs.h"
#include "fuzz.h"
#include "git/config.h"

static void read_config(struct pool *pool, struct bytes text)
{
	struct git_settings settings = { 0 }, again = { 0 };
	struct error err;
	if (gitconfig_parse(pool, text, &settings, &err) < 0)
		return;
	const struct git_settings shown = gitconfig_public(pool, &settings);
	require(gitconfig_parse(pool, text_bytes(gitconfig_format(pool, &shown)), &again, &err) ==
		0);
	require(again.count == shown.count);
}

/* In the current folder, which is the run's own. A form feed separates the files. */
static void read_refs(struct pool *pool, struct bytes text)
{
	static const char *const files[] = { "git/packed-refs", "git/HEAD", "git/refs/heads/a",
					     "git/logs/refs/stash", "git/refs/stash" };
	struct refs refs = { 0 }, tips = { 0 };
	struct error err;
	char *rest = text.data;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const char *const content = rest ? strsep(&rest, "\f") : "";
		path_make_parents(AT_FDCWD, files[i], 0700);
		AUTO_CLOSE int fd = open(files[i], O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
		require(file_write_all(fd, content, strlen(content)) == 0 &&
			ftruncate(fd, (off_t)strlen(content)) == 0);
	}
	AUTO_CLOSE int dir_fd = open("git", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	refs_read_tips(pool, dir_fd, &tips, &err);
	if (refs_read(pool, dir_fd, "", &refs, &err) < 0)
		return;
	const char *const id = refs_resolve(&refs, "HEAD");
	require(!id[0] || refs_is_id(id));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct bytes text = fuzz_bytes(&pool, data, size);
	if (memchr(data, '\f', size))
		read_refs(&pool, text);
	else
		read_config(&pool, text);
	return 0;
}
