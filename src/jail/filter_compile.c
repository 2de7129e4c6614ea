/* filter_compile(). It is also linked into the program that compiles the default filter. */
#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "jail/filter.h"
#include "jail/syscalls.h"

struct compiler {
	struct pool *pool;
	const struct policy_list *allow, *deny;
	scmp_filter_ctx context;
	int result; /* the first failure, as a negative errno */
};

static bool is_listed(const struct policy_list *list, const char *name)
{
	VECTOR_EACH(item, list)
		if (text_equal(item->text, name))
			return true;
	return false;
}

static void add_rule(struct compiler *compiler, uint32_t action, const char *name,
		     const struct scmp_arg_cmp *tests, unsigned count)
{
	const int number = seccomp_syscall_resolve_name(name);
	if (number >= 0 && compiler->result == 0)
		compiler->result = seccomp_rule_add_exact_array(compiler->context, action, number,
								count, tests);
}

/* Adds the names that the policy does not mention. */
static void add_groups(struct compiler *compiler, uint32_t action, const char *const *groups)
{
	for (; *groups; groups++) {
		char *rest = pool_strdup(compiler->pool, *groups);
		for (const char *name; (name = strsep(&rest, " "));)
			if (!is_listed(compiler->allow, name) && !is_listed(compiler->deny, name))
				add_rule(compiler, action, name, NULL, 0);
	}
}

static void add_names(struct compiler *compiler)
{
	add_groups(compiler, SCMP_ACT_ALLOW, syscalls_allowed);
	add_groups(compiler, SCMP_ACT_NOTIFY, syscalls_dangerous);
	VECTOR_EACH(item, compiler->allow)
		if (!is_listed(compiler->deny, item->text))
			add_rule(compiler, SCMP_ACT_ALLOW, item->text, NULL, 0);
	VECTOR_EACH(item, compiler->deny)
		add_rule(compiler, SCMP_ACT_NOTIFY, item->text, NULL, 0);
}

static void add_exception(struct compiler *compiler, const struct syscall_exception *exception)
{
	struct scmp_arg_cmp tests[ARRAY_SIZE(exception->tests)];
	unsigned count = 0;
	for (; count < ARRAY_SIZE(tests) && exception->tests[count].test != ARGUMENT_ANY; count++) {
		const struct argument_rule *const rule = &exception->tests[count];
		if (rule->test == ARGUMENT_MASKED)
			tests[count] =
				SCMP_CMP(rule->index, SCMP_CMP_MASKED_EQ, rule->mask, rule->value);
		else
			tests[count] =
				SCMP_CMP(rule->index,
					 rule->test == ARGUMENT_ABOVE ? SCMP_CMP_GT : SCMP_CMP_NE,
					 rule->value);
	}
	add_rule(compiler, SCMP_ACT_NOTIFY, exception->name, tests, count);
}

static void add_exceptions(struct compiler *compiler)
{
	for (const struct syscall_exception *rule = syscalls_exceptions; rule->name; rule++)
		if (!is_listed(compiler->allow, rule->name))
			add_exception(compiler, rule);
	for (const struct syscall_exception *rule = syscalls_fixed_exceptions; rule->name; rule++)
		add_exception(compiler, rule);
}

static int export_stage(struct compiler *compiler, uint32_t default_action,
			void (*add_rules)(struct compiler *), int fd)
{
	/* Says what the kernel can do, so that the result does not depend on the build machine's.
	 */
	compiler->result = seccomp_api_set(5);
	compiler->context = compiler->result < 0 ? NULL : seccomp_init(default_action);
	if (!compiler->context)
		return -EINVAL;
	compiler->result =
		seccomp_attr_set(compiler->context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	/* As it loads a filter, the kernel runs it for every call number: a tree keeps that short.
	 */
	if (compiler->result == 0)
		compiler->result = seccomp_attr_set(compiler->context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
	add_rules(compiler);
	if (compiler->result == 0)
		compiler->result = seccomp_export_bpf(compiler->context, fd);
	seccomp_release(compiler->context);
	return compiler->result;
}

/*
 * libseccomp cannot say "allow this call, except with these arguments" in a default-deny filter.
 * So it compiles two, and where the first (by name) allows a call, it goes on to the second.
 */
int filter_compile(struct pool *pool, const struct policy_list *allow,
		   const struct policy_list *deny, struct filter *filter, struct error *err)
{
	struct compiler compiler = { .pool = pool, .allow = allow, .deny = deny };
	AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
	int result =
		fd < 0 ? -errno : export_stage(&compiler, SCMP_ACT_ERRNO(ENOSYS), add_names, fd);
	const off_t first_size = lseek(fd, 0, SEEK_CUR);
	if (result == 0)
		result = export_stage(&compiler, SCMP_ACT_ALLOW, add_exceptions, fd);
	if (result < 0 || first_size <= 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_set(err, result < 0 ? -result : errno,
				 "cannot compile the seccomp filter");

	struct bytes bytes;
	if (file_read_fd(pool, fd, "the seccomp filter", BPF_MAXINSNS * sizeof(struct sock_filter),
			 &bytes, err) < 0)
		return -1;
	struct sock_filter *const code = (void *)bytes.data;
	const size_t second = (size_t)first_size / sizeof(*code);
	for (size_t i = 0; i < second; i++)
		if (code[i].code == (BPF_RET | BPF_K) && code[i].k == SCMP_ACT_ALLOW)
			code[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA,
							       (uint32_t)(second - i - 1));
	*filter = (struct filter){ code, bytes.size / sizeof(*code) };
	return 0;
}
