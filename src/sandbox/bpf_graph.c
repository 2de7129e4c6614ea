#include "sandbox/bpf_graph.h"

enum {
	LOAD = BPF_LD | BPF_W | BPF_ABS,
	MASK = BPF_ALU | BPF_AND,
	ANY_BIT = BPF_JMP | BPF_JSET,
	/* What a conditional jump can skip, less one step that may lead on to its other target. */
	REACH = UINT8_MAX - 1,
};

/* A verdict, a conditional jump, or a load of the bits `mask` that goes on to `yes`. */
struct graph_node {
	uint16_t code;
	uint32_t k, mask;
	size_t yes, no;
	size_t place; /* in the program, where the last step is 1; 0 until it is emitted */
};

static size_t add(struct graph *graph, struct graph_node wanted)
{
	VECTOR_EACH(node, &graph->nodes)
		if (node->code == wanted.code && node->k == wanted.k && node->mask == wanted.mask &&
		    node->yes == wanted.yes && node->no == wanted.no)
			return (size_t)(node - graph->nodes.items);
	VECTOR_PUSH(graph->pool, &graph->nodes, wanted);
	return graph->nodes.count - 1;
}

size_t graph_verdict(struct graph *graph, uint32_t verdict)
{
	return add(graph, (struct graph_node){ .code = BPF_RET, .k = verdict });
}

/* Where `target` starts when the accumulator holds the field already. */
static size_t skip_load(const struct graph *graph, struct field field, size_t target)
{
	const struct graph_node *const node = &graph->nodes.items[target];
	return node->code == LOAD && node->k == field.offset && node->mask == field.mask ? node->yes
											 : target;
}

size_t graph_branch(struct graph *graph, struct field field, struct sock_filter test, size_t yes,
		    size_t no)
{
	if (yes == no)
		return yes;
	if (BPF_OP(test.code) == BPF_JEQ && test.k == field.mask &&
	    __builtin_popcount(test.k) == 1) {
		test.code = ANY_BIT;
		field.mask = UINT32_MAX;
	}
	struct graph_node jump = { .code = test.code,
				   .k = test.k,
				   .yes = skip_load(graph, field, yes),
				   .no = skip_load(graph, field, no) };

	/* One test serves for "this bit or else that one". */
	const struct graph_node *const next = &graph->nodes.items[jump.no];
	if (jump.code == ANY_BIT && next->code == ANY_BIT && next->yes == jump.yes) {
		jump.k |= next->k;
		jump.no = next->no;
	}
	const size_t target = add(graph, jump);
	return add(graph,
		   (struct graph_node){
			   .code = LOAD, .k = field.offset, .mask = field.mask, .yes = target });
}

/* Jumps go only forward, so the program is made from its end. */
struct emitter {
	struct graph *graph;
	struct bpf_program reversed;
};

static void put(struct emitter *emitter, struct sock_filter step)
{
	VECTOR_PUSH(emitter->graph->pool, &emitter->reversed, step);
}

/* How many steps the next one to be put must skip to get to `target`. */
static size_t distance(const struct emitter *emitter, size_t target)
{
	return emitter->reversed.count - emitter->graph->nodes.items[target].place;
}

/* If `target` is further, a long jump to it stands in for it from now on. */
static void bring_within(struct emitter *emitter, size_t target, size_t steps)
{
	if (distance(emitter, target) <= steps)
		return;
	put(emitter,
	    (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)distance(emitter, target)));
	emitter->graph->nodes.items[target].place = emitter->reversed.count;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the longest way through the filter. */
static void emit(struct emitter *emitter, size_t index)
{
	struct graph_node *const node = &emitter->graph->nodes.items[index];
	struct sock_filter step = BPF_STMT(node->code, node->k);
	if (node->place)
		return;
	if (node->code != BPF_RET)
		emit(emitter, node->yes);
	if (node->code == LOAD) {
		bring_within(emitter, node->yes, 0);
		if (node->mask != UINT32_MAX)
			put(emitter, (struct sock_filter)BPF_STMT(MASK, node->mask));
	} else if (node->code != BPF_RET) {
		emit(emitter, node->no);
		bring_within(emitter, node->yes, REACH);
		bring_within(emitter, node->no, UINT8_MAX);
		step.jt = (uint8_t)distance(emitter, node->yes);
		step.jf = (uint8_t)distance(emitter, node->no);
	}
	put(emitter, step);
	node->place = emitter->reversed.count;
}

struct bpf_program graph_emit(struct graph *graph, size_t root)
{
	struct emitter emitter = { .graph = graph };
	struct bpf_program program = { 0 };
	emit(&emitter, root);
	for (size_t i = emitter.reversed.count; i-- > 0;)
		VECTOR_PUSH(graph->pool, &program, emitter.reversed.items[i]);
	return program;
}
