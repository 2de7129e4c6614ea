/*
 * libseccomp gives us the number for each name. The program is written out here, because libseccomp
 * cannot say "allow this call, except with these arguments" in a filter that denies by default, and
 * takes longer to compile one than a whole start does.
 */
#include "sandbox/filter.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/syscall_name.h"
#include "base/text.h"

/* Since Linux 5.19: once the monitor has taken a call, only a fatal signal interrupts it. */
#define WAIT_KILLABLE (1U << 5)

#define ABSENT (SECCOMP_RET_ERRNO | ENOSYS)

enum {
	NUMBERS = 512, /* more than any architecture has system calls */
	BLOCK = 32,
	X32_BIT = 0x40000000, /* marks the x32 ABI, which shares its `arch` with x86-64 */
};

struct numbered_rule {
	int number;
	const struct syscall_rule *rule;
	uint32_t result;
};

/* What a filter does with each number: the first of its rules that matches, or else `results`. */
struct table {
	struct pool *pool;
	uint32_t results[NUMBERS];
	bool has_rules[NUMBERS];
	struct VECTOR(struct numbered_rule) rules;
};

/* Returns -1 if this architecture has no such call. */
static int number_of(const char *name)
{
	const int number = syscall_name_resolve(name);
	return number >= 0 && number < NUMBERS ? number : -1;
}

static void table_begin(struct table *table, struct pool *pool, uint32_t result)
{
	*table = (struct table){ .pool = pool };
	for (size_t i = 0; i < NUMBERS; i++)
		table->results[i] = result;
}

/* `names` has spaces between them, or is NULL. */
static void table_set(struct table *table, const char *names, uint32_t result)
{
	char *rest = names ? pool_strdup(table->pool, names) : NULL;
	for (const char *name; (name = strsep(&rest, " "));) {
		const int number = number_of(name);
		if (number >= 0)
			table->results[number] = result;
	}
}

/* Leaves out the rules for the calls in `lifted`. A call is watched only if it is allowed. */
static void table_add_rules(struct table *table, const struct syscall_rule *rule, uint32_t result,
			    const char *lifted)
{
	for (; rule->name; rule++) {
		const int number = number_of(rule->name);
		if (number < 0 || text_has_word(lifted, rule->name) ||
		    (result == FILTER_WATCHED && table->results[number] != SECCOMP_RET_ALLOW))
			continue;
		table->has_rules[number] = true;
		VECTOR_PUSH(table->pool, &table->rules,
			    (struct numbered_rule){
				    number, rule,
				    rule->code ? SECCOMP_RET_ERRNO | (rule->code & SECCOMP_RET_DATA)
					       : result });
	}
}

/* A jump skips `if_true` or `if_false` instructions. */
#define EMIT(...) VECTOR_PUSH(pool, filter, (struct sock_filter)__VA_ARGS__)
#define LOAD(offset) EMIT(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(offset)))
#define JUMP(test, value, if_true, if_false) \
	EMIT(BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_true, if_false))
#define RETURN(result) EMIT(BPF_STMT(BPF_RET | BPF_K, result))

/* A test that does not hold jumps past the rest of the rule. */
static void emit_rule(struct pool *pool, struct filter *filter, const struct numbered_rule *rule)
{
	const struct argument_test *const tests = rule->rule->tests;
	size_t count = 0;
	while (count < ARRAY_SIZE(rule->rule->tests) && tests[count].kind != ARGUMENT_UNUSED)
		count++;
	for (size_t i = 0; i < count; i++) {
		const uint8_t rest = (uint8_t)(2 * (count - i) - 1);
		LOAD(offsetof(struct seccomp_data, args) + tests[i].half * sizeof(uint32_t));
		if (tests[i].kind == ARGUMENT_IS)
			JUMP(BPF_JEQ, tests[i].value, 0, rest);
		else if (tests[i].kind == ARGUMENT_IS_NOT)
			JUMP(BPF_JEQ, tests[i].value, rest, 0);
		else
			JUMP(BPF_JSET, tests[i].value, 0, rest);
	}
	RETURN(rule->result);
}

/* Makes the jump at `from` land on the next instruction to come. */
static void land(struct filter *filter, size_t from, bool if_true)
{
	const size_t length = filter->count - from - 1;
	/* No list can make a block so long. If one did, the jump would land inside it. */
	if (length > UINT8_MAX)
		abort();
	*(if_true ? &filter->items[from].jt : &filter->items[from].jf) = (uint8_t)length;
}

/*
 * Goes through a block from the lowest number up. A shorter filter loads sooner, so neighbours with
 * one result share one test, and all such tests share one return.
 */
static void emit_block(struct pool *pool, struct filter *filter, const struct table *table,
		       int first)
{
	const int last = first + BLOCK - 1;
	const uint32_t *const results = table->results;
	size_t tests[BLOCK] = { 0 }; /* for the last of such neighbours, where their test is */
	const size_t block = filter->count;
	JUMP(BPF_JGT, (uint32_t)last, 0, 0);
	for (int number = first; number <= last; number++) {
		if (number < last && results[number] == results[number + 1] &&
		    !table->has_rules[number] && !table->has_rules[number + 1])
			continue;
		const size_t test = filter->count;
		JUMP(BPF_JGT, (uint32_t)number, 0, 0);
		if (!table->has_rules[number]) {
			tests[number - first] = test;
			continue;
		}
		VECTOR_EACH(rule, &table->rules)
			if (rule->number == number)
				emit_rule(pool, filter, rule);
		RETURN(results[number]);
		land(filter, test, true);
	}
	for (int i = 0; i < BLOCK; i++) {
		if (!tests[i])
			continue;
		for (int other = BLOCK - 1; other >= i; other--)
			if (tests[other] && results[first + other] == results[first + i]) {
				land(filter, tests[other], false);
				tests[other] = 0;
			}
		RETURN(results[first + i]);
	}
	land(filter, block, true);
}

static struct filter table_compile(const struct table *table, uint32_t otherwise)
{
	struct pool *const pool = table->pool;
	struct filter program = { 0 }, *const filter = &program;
	LOAD(offsetof(struct seccomp_data, arch));
	JUMP(BPF_JEQ, seccomp_arch_native(), 1, 0);
	RETURN(SECCOMP_RET_KILL_PROCESS);
	LOAD(offsetof(struct seccomp_data, nr));
	/* The kernel runs the program for every number as it loads it, so blocks save it time. */
	for (int first = 0; first < NUMBERS; first += BLOCK)
		emit_block(pool, filter, table, first);
	/* A tracer cancels a call by giving it the number -1. */
	JUMP(BPF_JEQ, UINT32_MAX, 2, 0);
	JUMP(BPF_JSET, X32_BIT, 0, 1);
	RETURN(SECCOMP_RET_KILL_PROCESS);
	RETURN(otherwise);
	return program;
}

struct filter filter_for_command(struct pool *pool, const struct syscall_lists *lists)
{
	struct table table;
	const char *const allow = text_list(pool, &lists->allow, " ");
	table_begin(&table, pool, ABSENT);
	table_set(&table, syscalls_allowed, SECCOMP_RET_ALLOW);
	table_set(&table, syscalls_dangerous, FILTER_DENIED);
	table_set(&table, allow, SECCOMP_RET_ALLOW);
	table_set(&table, text_list(pool, &lists->deny, " "), FILTER_DENIED);
	if (lists->refused)
		table_add_rules(&table, lists->refused, FILTER_DENIED, "");
	table_add_rules(&table, syscalls_exceptions, FILTER_DENIED, allow);
	table_add_rules(&table, syscalls_fixed_exceptions, FILTER_DENIED, "");
	/* Last, so that a use which is both denied and watched is denied. */
	VECTOR_EACH(rules, &lists->watched)
		table_add_rules(&table, *rules, FILTER_WATCHED, "");
	return table_compile(&table, ABSENT);
}

struct filter filter_for_monitor(struct pool *pool, const struct syscall_lists *lists)
{
	struct table table;
	table_begin(&table, pool, ABSENT);
	table_set(&table, syscalls_of_monitor, SECCOMP_RET_ALLOW);
	table_set(&table, lists->for_monitor, SECCOMP_RET_ALLOW);
	table_add_rules(&table, syscalls_monitor_exceptions, ABSENT, lists->for_monitor ?: "");
	return table_compile(&table, ABSENT);
}

struct filter filter_for_init(struct pool *pool, const struct syscall_lists *lists)
{
	/*
	 * With no listener, FILTER_DENIED gives ENOSYS. Unlike a plain errno, it does not outrank
	 * the result of the command's own filter, so the command's denials are still reported.
	 */
	struct table table;
	table_begin(&table, pool, FILTER_DENIED);
	table_set(&table, syscalls_allowed, SECCOMP_RET_ALLOW);
	table_set(&table, text_list(pool, &lists->allow, " "), SECCOMP_RET_ALLOW);
	table_set(&table, syscalls_of_monitor, SECCOMP_RET_ALLOW);
	table_set(&table, lists->for_monitor, SECCOMP_RET_ALLOW);
	table_set(&table, lists->for_init, SECCOMP_RET_ALLOW);
	return table_compile(&table, FILTER_DENIED);
}

static int load(const struct filter *filter, unsigned flags, struct error *err)
{
	const struct sock_fprog program = { (unsigned short)filter->count, filter->items };
	const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	return result < 0 ? error_set(err, errno, "cannot load the filter") : (int)result;
}

int filter_load(const struct filter *filter, struct error *err)
{
	return load(filter, 0, err);
}

int filter_load_reported(const struct filter *filter, struct error *err)
{
	const unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
	const int fd = load(filter, flags | WAIT_KILLABLE, err);
	return fd < 0 && err->code == EINVAL ? load(filter, flags, err) : fd;
}

int filter_load_unreported(const struct filter *filter, struct error *err)
{
	/* On the stack, since once the filter is on no call may be made, even to free memory. */
	struct sock_filter code[BPF_MAXINSNS];
	for (size_t i = 0; i < filter->count; i++) {
		code[i] = filter->items[i];
		if (code[i].code == (BPF_RET | BPF_K) && code[i].k == FILTER_DENIED)
			code[i].k = SECCOMP_RET_ERRNO | EPERM;
		if (code[i].code == (BPF_RET | BPF_K) && code[i].k == FILTER_WATCHED)
			code[i].k = SECCOMP_RET_ALLOW;
	}
	return load(&(struct filter){ .items = code, .count = filter->count }, 0, err);
}

uint32_t filter_run(const struct filter *filter, const struct seccomp_data *call)
{
	uint32_t value = 0;
	for (size_t at = 0; at < filter->count; at++) {
		const struct sock_filter *const step = &filter->items[at];
		if (BPF_CLASS(step->code) == BPF_RET)
			return step->k;
		if (BPF_CLASS(step->code) == BPF_LD)
			memcpy(&value, (const char *)call + step->k, sizeof(value));
		else if (BPF_OP(step->code) == BPF_JEQ)
			at += value == step->k ? step->jt : step->jf;
		else if (BPF_OP(step->code) == BPF_JGT)
			at += value > step->k ? step->jt : step->jf;
		else
			at += value & step->k ? step->jt : step->jf;
	}
	return SECCOMP_RET_KILL_PROCESS;
}
