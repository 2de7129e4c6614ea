#include "jail/bpf.h"

#include <stdbool.h>
#include <string.h>

/* Above every call's number, so this one stands for all the rest. */
enum {
	LAST_NUMBER = 1024
};

static bool jumps(const struct sock_filter *step, uint32_t value)
{
	const unsigned test = BPF_OP(step->code);
	return test == BPF_JEQ	 ? value == step->k
	       : test == BPF_JGT ? value > step->k
				 : value >= step->k;
}

uint32_t bpf_run(const struct sock_filter *code, size_t length, const struct seccomp_data *call)
{
	uint32_t value = 0;
	for (size_t at = 0; at < length; at++) {
		const struct sock_filter *const step = &code[at];
		switch (step->code) {
		case BPF_LD | BPF_W | BPF_ABS:
			if (step->k > sizeof(*call) - sizeof(value))
				return SECCOMP_RET_KILL_PROCESS;
			memcpy(&value, (const char *)call + step->k, sizeof(value));
			break;
		case BPF_ALU | BPF_AND:
			value &= step->k;
			break;
		case BPF_JMP | BPF_JA:
			at += step->k;
			break;
		case BPF_JMP | BPF_JEQ:
		case BPF_JMP | BPF_JGT:
		case BPF_JMP | BPF_JGE:
			at += jumps(step, value) ? step->jt : step->jf;
			break;
		case BPF_RET:
			return step->k;
		default:
			return SECCOMP_RET_KILL_PROCESS;
		}
	}
	return SECCOMP_RET_KILL_PROCESS;
}

struct range {
	uint32_t first, verdict;
};

static void emit(struct pool *pool, struct bpf_program *out, uint16_t code, uint32_t k, uint8_t jf)
{
	VECTOR_PUSH(pool, out, (struct sock_filter){ .code = code, .jf = jf, .k = k });
}

/* NOLINTNEXTLINE(misc-no-recursion): a binary search, at most 11 deep. */
static void emit_search(struct pool *pool, struct bpf_program *out, const struct range *ranges,
			size_t count)
{
	if (count == 1) {
		emit(pool, out, BPF_RET, ranges[0].verdict, 0);
		return;
	}

	/* A conditional jump reaches 255 steps; a search takes at most three for each range. */
	const size_t half = count / 2, test = out->count;
	const bool is_far = half * 3 > UINT8_MAX;
	emit(pool, out, BPF_JMP | BPF_JGE, ranges[half].first, is_far);
	if (is_far)
		emit(pool, out, BPF_JMP | BPF_JA, 0, 0);
	const size_t lower = out->count;
	emit_search(pool, out, ranges, half);
	if (is_far)
		out->items[test + 1].k = (uint32_t)(out->count - lower);
	else
		out->items[test].jt = (uint8_t)(out->count - lower);
	emit_search(pool, out, ranges + half, count - half);
}

void bpf_append_ranges(struct pool *pool, struct bpf_program *out, const struct sock_filter *code,
		       size_t length, uint32_t arch)
{
	struct range ranges[LAST_NUMBER + 1];
	size_t count = 0;
	for (int number = 0; number <= LAST_NUMBER; number++) {
		const uint32_t verdict =
			bpf_run(code, length, &(struct seccomp_data){ .nr = number, .arch = arch });
		if (!count || verdict != ranges[count - 1].verdict)
			ranges[count++] = (struct range){ (uint32_t)number, verdict };
	}
	emit(pool, out, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
	emit_search(pool, out, ranges, count);
}
