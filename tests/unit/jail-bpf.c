/* bpf_chain() against the two programs that it is given, each run on its own; and its jumps. */
#include "base/cleanup.h"
#include "jail.h"
#include "sandbox/bpf_graph.h"
#include "seeded.h"

#define ALLOW SECCOMP_RET_ALLOW
#define KILL SECCOMP_RET_KILL_PROCESS
#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define PUT(...) VECTOR_PUSH(pool, &program, (struct sock_filter)__VA_ARGS__)

enum {
	ARCH = 7,
	ARGUMENTS = offsetof(struct seccomp_data, args),
	RULE_STEPS = 14,
};

static const uint32_t values[] = { 0, 1, 2, 3, 4, 6, 8, 0x80000000, UINT32_MAX - 1, UINT32_MAX };
static const uint16_t comparisons[] = { BPF_JEQ, BPF_JEQ, BPF_JEQ, BPF_JGT, BPF_JGE };
static const uint32_t verdicts[] = { ALLOW, ALLOW, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ERRNO | 1 };

/* A step of a rule, which has `left` more steps and then a verdict. */
static struct sock_filter any_step(uint64_t *state, uint64_t left)
{
	const uint32_t value = SEEDED_PICK(state, values);
	const uint8_t near = (uint8_t)(seeded_next(state) % (left + 1));
	const uint8_t far = (uint8_t)(seeded_next(state) % (left + 1));
	switch (seeded_next(state) % 8) {
	case 0:
	case 1:
		return (struct sock_filter)LOAD(ARGUMENTS + 4 * (uint32_t)(seeded_next(state) % 3));
	case 2:
		return (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND, value);
	case 3:
		return (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, near);
	case 4:
		return (struct sock_filter)BPF_STMT(BPF_RET, SEEDED_PICK(state, verdicts));
	default:
		return (struct sock_filter)BPF_JUMP(BPF_JMP | SEEDED_PICK(state, comparisons),
						    value, near, far);
	}
}

/* Rules for numbers below `rules`, in the manner of libseccomp's but with no sense to them. */
static struct bpf_program any_program(struct pool *pool, uint64_t *state, uint32_t rules)
{
	struct bpf_program program = { 0 };
	for (uint32_t rule = 0; rule < rules; rule++) {
		const uint8_t steps = seeded_next(state) % 2 ? RULE_STEPS : 0;
		const bool is_last = rule + 2 >= rules;
		PUT(LOAD(offsetof(struct seccomp_data, nr)));
		PUT(BPF_JUMP(BPF_JMP | (is_last ? SEEDED_PICK(state, comparisons) : BPF_JEQ),
			     is_last ? SEEDED_PICK(state, values)
				     : (uint32_t)(seeded_next(state) % rules),
			     0, (uint8_t)(steps + 8)));
		for (int bit = 0; bit < 2; bit++) {
			const uint32_t mask = 1 + (uint32_t)(seeded_next(state) % 4);
			PUT(LOAD(ARGUMENTS + 4 * (uint32_t)(seeded_next(state) % 2)));
			PUT(BPF_STMT(BPF_ALU | BPF_AND, mask));
			PUT(BPF_JUMP(BPF_JMP | BPF_JEQ, mask, (uint8_t)(steps + 3 * (1 - bit)),
				     (uint8_t)(bit && !steps)));
		}
		for (uint8_t left = steps; left-- > 0;)
			VECTOR_PUSH(pool, &program, any_step(state, left));
		PUT(BPF_STMT(BPF_RET, SEEDED_PICK(state, verdicts)));
		PUT(BPF_STMT(BPF_RET, SEEDED_PICK(state, verdicts)));
	}
	PUT(BPF_STMT(BPF_RET, ALLOW));
	return program;
}

static uint32_t run(const struct bpf_program *program, const struct seccomp_data *call)
{
	return bpf_run(program->items, program->count, call);
}

START_TEST(a_chain_gives_the_verdicts_of_its_two_programs)
{
	AUTO_POOL struct pool pool = { 0 };
	uint64_t state = UINT64_C(0x9e3779b97f4a7c15) * (uint64_t)_i;
	const uint32_t rules = (uint32_t)(_i * _i);
	const struct bpf_program first = any_program(&pool, &state, rules);
	const struct bpf_program second = any_program(&pool, &state, rules);
	const struct bpf_program chain = bpf_chain(&pool, &first, &second, ARCH);
	/* The largest need jumps that are longer than a conditional one can be. */
	ck_assert(rules < 200 || chain.count > 2 * UINT8_MAX);

	for (int i = 0; i < 30000; i++) {
		struct seccomp_data call = { .arch = ARCH };
		call.nr = (int)(i % 8 ? seeded_next(&state) % (rules + 2)
				      : SEEDED_PICK(&state, values) + seeded_next(&state) % 3 - 1);
		for (size_t arg = 0; arg < 2; arg++) {
			call.args[arg] = (uint64_t)SEEDED_PICK(&state, values) << 32;
			call.args[arg] |= SEEDED_PICK(&state, values) ^ seeded_next(&state) % 2;
		}
		const uint32_t verdict = run(&first, &call);
		if (run(&chain, &call) != (verdict == ALLOW ? run(&second, &call) : verdict))
			ck_abort_msg("call %d gets %#x", call.nr, run(&chain, &call));
		call.arch++;
		if (run(&chain, &call) != KILL)
			ck_abort_msg("call %d of another ABI is not fatal", call.nr);
	}
}
END_TEST

START_TEST(a_jump_arrives_from_either_side_of_its_longest_reach)
{
	const struct field first = { ARGUMENTS, UINT32_MAX },
			   second = { ARGUMENTS + 8, UINT32_MAX };
	const struct sock_filter is_zero = BPF_STMT(BPF_JMP | BPF_JEQ, 0);
	for (uint32_t gap = UINT8_MAX - 12; gap < UINT8_MAX + 4; gap++) {
		AUTO_POOL struct pool pool = { 0 };
		struct graph graph = { .pool = &pool };
		const size_t ends[] = { graph_verdict(&graph, 0), graph_verdict(&graph, 1) };
		const size_t beyond = graph_branch(&graph, second, is_zero, ends[0], ends[1]);
		size_t filler = graph_branch(&graph, first, is_zero, ends[_i], ends[!_i]);
		for (uint32_t k = 1; k < gap; k++)
			filler = graph_branch(&graph, first,
					      (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JEQ, k),
					      graph_verdict(&graph, 2), filler);
		const struct bpf_program program =
			graph_emit(&graph, graph_branch(&graph, first, is_zero, filler, beyond));
		for (uint32_t value = 0; value < 2; value++)
			ck_assert_uint_eq(
				run(&program, &(struct seccomp_data){ .args = { 1, value } }),
				value);
	}
}
END_TEST

START_TEST(what_a_chain_cannot_follow_kills)
{
	struct sock_filter odd[] = { BPF_STMT(BPF_ALU | BPF_AND, 1), BPF_STMT(BPF_ALU | BPF_NEG, 0),
				     BPF_JUMP(BPF_JMP | BPF_JSET, 1, 0, 0),
				     BPF_STMT(BPF_JMP | BPF_JA, 1) };
	struct sock_filter code[] = { LOAD(offsetof(struct seccomp_data, nr)),
				      BPF_STMT(BPF_JMP | BPF_JA, 0), BPF_STMT(BPF_RET, ALLOW) };
	AUTO_POOL struct pool pool = { 0 };
	const struct bpf_program program = { code, 3, 3 }, allow = { code + 2, 1, 1 };
	const struct seccomp_data call = { .arch = ARCH };
	for (size_t i = 0; i <= ARRAY_SIZE(odd); i++) {
		if (i)
			code[1] = odd[i - 1];
		const struct bpf_program chain = _i ? bpf_chain(&pool, &allow, &program, ARCH)
						    : bpf_chain(&pool, &program, &allow, ARCH);
		ck_assert_uint_eq(run(&chain, &call), i ? KILL : ALLOW);
	}
}
END_TEST

void bpf_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_chain_gives_the_verdicts_of_its_two_programs, 1, 17);
	tcase_add_loop_test(tests, a_jump_arrives_from_either_side_of_its_longest_reach, 0, 2);
	tcase_add_loop_test(tests, what_a_chain_cannot_follow_kills, 0, 2);
}
