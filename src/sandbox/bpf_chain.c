/* bpf_chain(): what two programs do for each number of a call, behind one search by number. */
#include <sys/param.h>

#include "sandbox/bpf_graph.h"

enum {
	NUMBER = offsetof(struct seccomp_data, nr),
	ARCH = offsetof(struct seccomp_data, arch),
	/* Lone numbers that a range tests for one by one: each saves a step of the search. */
	MAX_HOLES = 3,
};

/* One program, followed for a call of which only the ABI and the number are known. */
struct walk {
	struct graph *graph;
	const struct bpf_program *program;
	uint32_t arch, number;
	size_t if_allowed;
};

static bool is_comparison(const struct sock_filter *step)
{
	return step->code == (BPF_JMP | BPF_JEQ) || step->code == (BPF_JMP | BPF_JGT) ||
	       step->code == (BPF_JMP | BPF_JGE);
}

/* NOLINTNEXTLINE(misc-no-recursion): a level for each test of one call's arguments. */
static size_t follow(const struct walk *walk, size_t at, struct field held)
{
	for (; at < walk->program->count; at++) {
		const struct sock_filter *const step = &walk->program->items[at];
		const uint32_t known = held.offset == NUMBER ? walk->number : walk->arch;
		if (step->code == BPF_RET) {
			return step->k == SECCOMP_RET_ALLOW ? walk->if_allowed
							    : graph_verdict(walk->graph, step->k);
		}
		if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
			held = (struct field){ step->k, UINT32_MAX };
		} else if (step->code == (BPF_ALU | BPF_AND) && held.offset != NUMBER) {
			held.mask &= step->k;
		} else if (step->code == (BPF_JMP | BPF_JA)) {
			at += step->k;
		} else if (!is_comparison(step)) {
			break;
		} else if (held.offset == NUMBER || held.offset == ARCH || !held.mask) {
			at += bpf_jumps(step, known & held.mask) ? step->jt : step->jf;
		} else {
			const size_t yes = follow(walk, at + 1 + step->jt, held);
			const size_t no = follow(walk, at + 1 + step->jf, held);
			return graph_branch(walk->graph, held, *step, yes, no);
		}
	}
	return graph_verdict(walk->graph, SECCOMP_RET_KILL_PROCESS);
}

/* The first number after `number` for which one of the program's comparisons may differ. */
static uint64_t next_edge(const struct bpf_program *program, uint32_t number)
{
	uint64_t edge = UINT64_MAX;
	VECTOR_EACH(step, program)
		if (is_comparison(step) && step->k >= number)
			edge = MIN(edge, (uint64_t)step->k + (step->k == number));
	return edge;
}

static size_t branch_on(struct graph *graph, uint32_t offset, uint16_t test, uint32_t value,
			size_t yes, size_t no)
{
	return graph_branch(graph, (struct field){ offset, UINT32_MAX },
			    (struct sock_filter)BPF_STMT(BPF_JMP | test, value), yes, no);
}

/* The numbers from `first` up to the next range's. */
struct range {
	uint32_t first, holes;
	size_t usual; /* the node for all but the holes */
	size_t node;
};

struct ranges VECTOR(struct range);

static void add_range(struct graph *graph, struct ranges *ranges, uint32_t first, size_t node)
{
	struct range *const last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
	struct range *const before = ranges->count > 1 ? last - 1 : NULL;
	if (last && last->usual == node)
		return;
	if (before && before->usual == node && before->holes < MAX_HOLES &&
	    last->first + 1 == first) {
		before->node =
			branch_on(graph, NUMBER, BPF_JEQ, last->first, last->node, before->node);
		before->holes++;
		ranges->count--;
		return;
	}
	VECTOR_PUSH(graph->pool, ranges,
		    (struct range){ .first = first, .usual = node, .node = node });
}

/* NOLINTNEXTLINE(misc-no-recursion): a binary search. */
static size_t search(struct graph *graph, const struct range *ranges, size_t count)
{
	if (count == 1)
		return ranges[0].node;
	const size_t half = count / 2;
	const size_t lower = search(graph, ranges, half);
	const size_t upper = search(graph, ranges + half, count - half);
	return branch_on(graph, NUMBER, BPF_JGE, ranges[half].first, upper, lower);
}

struct bpf_program bpf_chain(struct pool *pool, const struct bpf_program *first,
			     const struct bpf_program *second, uint32_t arch)
{
	struct graph graph = { .pool = pool };
	struct ranges ranges = { 0 };
	const size_t allow = graph_verdict(&graph, SECCOMP_RET_ALLOW);
	/* A program starts with 0 in the accumulator. */
	const struct field nothing = { .offset = ARCH, .mask = 0 };
	uint64_t edge = 0;
	do {
		const uint32_t number = (uint32_t)edge;
		const size_t then =
			follow(&(struct walk){ &graph, second, arch, number, allow }, 0, nothing);
		add_range(&graph, &ranges, number,
			  follow(&(struct walk){ &graph, first, arch, number, then }, 0, nothing));
		edge = MIN(next_edge(first, number), next_edge(second, number));
	} while (edge <= UINT32_MAX);

	const size_t native = search(&graph, ranges.items, ranges.count);
	const size_t foreign = graph_verdict(&graph, SECCOMP_RET_KILL_PROCESS);
	return graph_emit(&graph, branch_on(&graph, ARCH, BPF_JEQ, arch, native, foreign));
}
