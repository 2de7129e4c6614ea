/* A seccomp filter as a graph of decisions, in which equal parts are one and the same node. */
#pragma once

#include "sandbox/bpf.h"

/* A node is named by its place in `nodes`. Zero-initialised, with a pool, the graph is empty. */
struct graph {
	struct pool *pool;
	struct VECTOR(struct graph_node) nodes;
};

/* Some bits of 32 in struct seccomp_data. */
struct field {
	uint32_t offset, mask;
};

size_t graph_verdict(struct graph *graph, uint32_t verdict);

/* Goes to `yes` where the conditional jump `test` would be taken on the field, and else to `no`. */
size_t graph_branch(struct graph *graph, struct field field, struct sock_filter test, size_t yes,
		    size_t no);

/* The program that starts at `root`. Only once for a graph. */
struct bpf_program graph_emit(struct graph *graph, size_t root);
