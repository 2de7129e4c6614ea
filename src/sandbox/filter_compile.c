/* filter_compile(). It is also linked into the program that compiles the default filter. */
#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "sandbox/bpf.h"
#include "sandbox/filter.h"
#include "sandbox/syscalls.h"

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
					 rule->value, 0);
	}
	add_rule(compiler, exception->code ? SCMP_ACT_ERRNO(exception->code) : SCMP_ACT_NOTIFY,
		 exception->name, tests, count);
}

static void add_exceptions(struct compiler *compiler)
{
	for (const struct syscall_exception *rule = syscalls_exceptions; rule->name; rule++)
		if (!is_listed(compiler->allow, rule->name))
			add_exception(compiler, rule);
	for (const struct syscall_exception *rule = syscalls_fixed_exceptions; rule->name; rule++)
		add_exception(compiler, rule);
}

static int export(struct compiler *compiler, uint32_t default_action,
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
	add_rules(compiler);
	if (compiler->result == 0)
		compiler->result = seccomp_export_bpf(compiler->context, fd);
	seccomp_release(compiler->context);
	return compiler->result;
}

static int compile(struct compiler *compiler, uint32_t default_action,
		   void (*add_rules)(struct compiler *), struct bpf_program *program,
		   struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
	const int result = fd < 0 ? -errno : export(compiler, default_action, add_rules, fd);
	if (result < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_set(err, result < 0 ? -result : errno,
				 "cannot compile the seccomp filter");

	struct bytes bytes;
	if (file_read_fd(compiler->pool, fd, "the seccomp filter",
			 BPF_MAXINSNS * sizeof(struct sock_filter), &bytes, err) < 0)
		return -1;
	const size_t length = bytes.size / sizeof(struct sock_filter);
	*program = (struct bpf_program){ (void *)bytes.data, length, length };
	return 0;
}

/*
 * libseccomp cannot say "allow this call, except with these arguments" in a default-deny filter. So
 * it compiles two: where the first (ABI and arguments) allows a call, the second (names) decides.
 */
int filter_compile(struct pool *pool, const struct policy_list *allow,
		   const struct policy_list *deny, struct filter *filter, struct error *err)
{
	struct compiler compiler = { .pool = pool, .allow = allow, .deny = deny };
	struct bpf_program exceptions, names;
	if (compile(&compiler, SCMP_ACT_ALLOW, add_exceptions, &exceptions, err) < 0 ||
	    compile(&compiler, SCMP_ACT_ERRNO(ENOSYS), add_names, &names, err) < 0)
		return -1;

	const struct bpf_program program =
		bpf_chain(pool, &exceptions, &names, seccomp_arch_native());
	if (program.count > BPF_MAXINSNS)
		return error_set(err, 0, "the seccomp filter is too long; shorten syscalls.deny");
	*filter = (struct filter){ program.items, program.count };
	return 0;
}
