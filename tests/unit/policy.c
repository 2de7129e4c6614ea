#include "policy.h"
#include "suite.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

struct pool pool;
static const char *folder;

static void enter_folder(void)
{
	const char *const parent = getenv("TMPDIR");
	folder = mkdtemp(pool_printf(&pool, "%s/sbxrun-unit-XXXXXX", parent ? parent : "/tmp"));
	ck_assert(folder && chdir(folder) == 0);
	setenv("HOME", pool_printf(&pool, "%s/home", folder), 1);
	unsetenv("XDG_CONFIG_HOME");
	unsetenv("SBXRUN_CGROUP");
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
	(void)info, (void)type, (void)walk;
	return remove(path);
}

static void leave_folder(void)
{
	ck_assert_int_eq(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
	pool_free(&pool);
}

void write_bytes(const char *path, const char *data, size_t size)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		mkdir(pool_strndup(&pool, path, (size_t)(slash - path)), 0700);
	FILE *const file = fopen(path, "we");
	ck_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

void write_file(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
}

const char *const *with_profile(const char *text)
{
	static const char *const args[] = { "--profile", "./p.ini", NULL };
	write_file("p.ini", text);
	return args;
}

const char *try_compose(const char *const *args, struct policy *policy)
{
	struct options options;
	struct error err;
	if (options_parse(&pool, (char *const *)args, 0, &options, &err) < 0 ||
	    options_compose(&pool, &options, policy, &err) < 0)
		return pool_strdup(&pool, err.text);
	return NULL;
}

struct policy compose(const char *const *args)
{
	struct policy policy = { 0 };
	const char *const message = try_compose(args, &policy);
	ck_assert_msg(!message, "refused: %s", message);
	return policy;
}

const char *refusal(const char *const *args)
{
	struct policy policy;
	const char *const message = try_compose(args, &policy);
	ck_assert_msg(message, "accepted");
	return message;
}

static const char *join_values(const struct key *key, const struct policy *policy)
{
	const struct policy_list values = key_values(&pool, key, policy);
	const char *text = "";
	VECTOR_EACH(value, &values)
		text = pool_printf(&pool, "%s%s%s%s", text, *text ? "|" : "",
				   value->optional ? "?" : "", value->text);
	return text;
}

const char *shown(const char *const *args, const char *name)
{
	const struct policy policy = compose(args);
	return join_values(key_find(name), &policy);
}

const char *describe(struct policy policy)
{
	const char *text = "";
	for (const struct key *key = key_table; key->name; key++)
		text = pool_printf(&pool, "%s%s=%s\n", text, key->name, join_values(key, &policy));
	return text;
}

int main(void)
{
	TCase *const tests = tcase_create("policy");
	tcase_set_timeout(tests, 60);
	tcase_add_checked_fixture(tests, enter_folder, leave_folder);
	add_key_tests(tests);
	add_option_tests(tests);
	add_profile_tests(tests);
	add_ratchet_tests(tests);

	Suite *const suite = suite_create("policy");
	suite_add_tcase(suite, tests);
	return suite_run(suite);
}
