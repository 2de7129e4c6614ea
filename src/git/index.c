#include "git/index.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/files.h"

#define MAX_INDEX_BYTES (INT64_C(2) << 30)

enum {
	PARSED,
	INVALID,
	UNCONFINED
};

static void unmap(const struct bytes *mapped)
{
	if (mapped->data)
		munmap(mapped->data, mapped->size);
}

#define AUTO_UNMAP __attribute__((cleanup(unmap), unused))

/* Returns 1, or 0 if the file is missing or cannot be an index. */
static int map_file(const char *path, struct bytes *mapped, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = gitfile_open(AT_FDCWD, path, &info);
	if (fd < 0 && errno != EINVAL && !path_is_unusable(errno))
		return error_set(err, errno, "cannot read %s", path);
	if (fd < 0 || !info.st_size || info.st_size > MAX_INDEX_BYTES)
		return 0;
	char *const data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return error_set(err, errno, "cannot read %s", path);
	*mapped = (struct bytes){ data, (size_t)info.st_size };
	return 1;
}

static bool give_up_system_calls(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(code), code };
	return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
	       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0;
}

/* `answer` is shared memory. Returns 1, or 0 for an index that is not valid. */
static int parse_confined(struct bytes index, struct bytes shared, size_t hash_bytes,
			  struct gitindex_answer *answer, struct error *err)
{
	/* A fork whose end sends no SIGCHLD, which the caller may be ignoring or waiting for. */
	const pid_t pid = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
	if (pid == 0)
		_exit(!give_up_system_calls()				  ? UNCONFINED
		      : gitindex_parse(index, shared, hash_bytes, answer) ? PARSED
									  : INVALID);
	int status;
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0)
		return error_set(err, errno, "cannot start a process to read git's index");
	/* SIGBUS: the file was cut short meanwhile. */
	if (WIFSIGNALED(status) ? WTERMSIG(status) != SIGBUS : WEXITSTATUS(status) == UNCONFINED)
		return error_set(err, 0, "the confined process that reads git's index failed");
	answer->shared_name[sizeof(answer->shared_name) - 1] = '\0';
	return status == 0 && answer->size <= sizeof(answer->paths) &&
	       !strchr(answer->shared_name, '/');
}

static int read_paths(struct pool *pool, const char *git_dir, size_t hash_bytes,
		      struct strings *paths, struct error *err)
{
	struct gitindex_answer *const answer =
		mmap(NULL, sizeof(*answer), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (answer == MAP_FAILED)
		return error_set(err, errno, "cannot make room to read git's index");
	AUTO_UNMAP const struct bytes room = { (char *)answer, sizeof(*answer) };
	AUTO_UNMAP struct bytes index = { 0 };
	AUTO_UNMAP struct bytes shared = { 0 };
	int result = map_file(path_join(pool, git_dir, "index"), &index, err);
	if (result > 0)
		result = parse_confined(index, shared, hash_bytes, answer, err);
	if (result > 0 && answer->shared_name[0]) {
		result = map_file(
			pool_printf(pool, "%s/sharedindex.%s", git_dir, answer->shared_name),
			&shared, err);
		if (result > 0)
			result = parse_confined(index, shared, hash_bytes, answer, err);
	}
	if (result <= 0)
		return result;
	char *const copy = memcpy(pool_alloc(pool, answer->size + 1), answer->paths, answer->size);
	*paths = text_split(pool, (struct bytes){ copy, answer->size });
	return 1;
}

int gitindex_read(struct pool *pool, const char *git_dir, size_t hash_bytes, struct strings *paths,
		  struct error *err)
{
	const char *const path = path_join(pool, git_dir, "index");
	struct stat info;
	*paths = (struct strings){ 0 };
	if (lstat(path, &info) < 0)
		return path_is_unusable(errno) ? 1 : error_set(err, errno, "cannot use %s", path);
	if (hash_bytes)
		return read_paths(pool, git_dir, hash_bytes, paths, err);

	const struct gitcache_key key = { GITCACHE_GITLINKS, path, gitcache_stamp(pool, &info) };
	struct bytes known;
	if (gitcache_load(pool, &key, &known)) {
		*paths = text_split(pool, known);
		return 1;
	}
	const bool is_settled = gitcache_is_settled(&info);
	int result = read_paths(pool, git_dir, GITINDEX_SHA1_BYTES, paths, err);
	if (result == 0)
		result = read_paths(pool, git_dir, GITINDEX_SHA256_BYTES, paths, err);
	if (result > 0 && is_settled)
		gitcache_store(pool, &key, text_join(pool, paths, "", '\0'));
	return result;
}
