#include "review/patch_ignored.h"

#include "base/text.h"

struct tally {
	size_t added, changed, removed;
	bool is_used;
};

/* A changed path, or a folder above one. */
struct node {
	const char *path;
	const struct change *change; /* or NULL */
	struct node *parent;
	struct node *work_tree; /* the one whose rules count for what is in this folder */
	struct nodes VECTOR(struct node *) members; /* of a work tree: the nodes to ask about */
	bool is_folder, is_ignored;
	bool is_revealed; /* the user has named it, or an ignored folder above it */
	bool is_retyped;  /* it, or one above it, is a folder on one side and a file on the other */
	struct node *ignored_top; /* the highest ignored folder at or above it, or NULL */
	struct tally whole;	  /* of an ignored_top: all that is below it */
	struct tally loose;	  /* of any other folder: its own ignored files */
	struct strings loose_names;
};

struct summing {
	const struct trees *trees;
	const struct patch_text *text;
	struct nodes nodes; /* a folder comes before what is in it */
};

static struct node *add_node(struct summing *work, struct node *parent, const char *path,
			     const struct change *change)
{
	const struct trees *const trees = work->trees;
	const mode_t old = change ? change->old.st_mode : trees_stat(trees->host_fd, path).st_mode;
	const mode_t new = change ? change->new.st_mode : S_IFDIR;
	struct node *const node = pool_alloc(trees->pool, sizeof(*node));
	const bool is_work_tree =
		S_ISDIR(old) &&
		trees_stat(trees->host_fd, trees_join(trees->pool, path, ".git")).st_mode;
	*node = (struct node){
		.path = path,
		.change = change,
		.parent = parent,
		.work_tree = is_work_tree ? node : parent->work_tree,
		.is_folder = S_ISDIR(old) || S_ISDIR(new),
		.is_retyped = parent->is_retyped || (old && new &&S_ISDIR(old) != S_ISDIR(new)),
	};
	VECTOR_PUSH(trees->pool, &work->nodes, node);
	/* Git would judge a retyped path by what the host has there. */
	if (!node->is_retyped)
		VECTOR_PUSH(trees->pool, &parent->work_tree->members, node);
	return node;
}

/* The part of a path that is below the node, which holds it. */
static const char *below(const struct node *node, const char *path)
{
	return node->parent ? path + strlen(node->path) + 1 : path;
}

static void add_nodes(struct summing *work, const struct changes *changes)
{
	struct pool *const pool = work->trees->pool;
	struct node *last = pool_alloc(pool, sizeof(*last));
	*last = (struct node){ .path = ".", .work_tree = last, .is_folder = true };
	VECTOR_PUSH(pool, &work->nodes, last);
	VECTOR_EACH(change, changes) {
		const char *const path = change->path;
		if (change->treatment != TREAT_APPLY || text_equal(path, "."))
			continue;
		while (last->parent && !trees_within(path, last->path))
			last = last->parent;
		for (const char *slash; (slash = strchr(below(last, path), '/'));)
			last = add_node(work, last,
					pool_strndup(pool, path, (size_t)(slash - path)), NULL);
		last = add_node(work, last, path, change);
	}
}

/* Sets `is_ignored` for the members of a work tree. If git fails, none is ignored. */
static void ask_git(const struct summing *work, const struct broker *broker,
		    const struct node *work_tree)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings paths = { 0 }, ignored = { 0 };
	struct error err;
	VECTOR_PUSH(&pool, &paths, work_tree->path);
	VECTOR_EACH(node, &work_tree->members)
		VECTOR_PUSH(&pool, &paths,
			    pool_printf(&pool, "%s%s", below(work_tree, (*node)->path),
					(*node)->is_folder ? "/" : ""));
	if (broker_list_ignored(broker, &pool, &paths, &ignored, &err) < 0)
		patch_text_note(work->text, "ignored files are shown too in %s/: %s",
				text_escape(&pool, work_tree->path), text_escape(&pool, err.text));
	for (size_t i = 0; i < work_tree->members.count; i++)
		work_tree->members.items[i]->is_ignored =
			trees_is_listed(&ignored, paths.items[i + 1]);
}

static void count(struct pool *pool, struct node *node)
{
	const struct change *const change = node->change;
	struct tally *const tally =
		node->ignored_top ? &node->ignored_top->whole : &node->parent->loose;
	tally->is_used = true;
	if (!node->is_folder)
		++*(!change->old.st_mode   ? &tally->added
		    : !change->new.st_mode ? &tally->removed
					   : &tally->changed);
	if (!node->ignored_top)
		VECTOR_PUSH(pool, &node->parent->loose_names,
			    text_escape(pool, below(node->parent, node->path)));
}

static const char *describe(struct pool *pool, const struct tally *tally)
{
	const size_t counts[] = { tally->added, tally->changed, tally->removed };
	static const char *const words[] = { "added", "changed", "removed" };
	struct strings parts = { 0 };
	for (size_t i = 0; i < 3; i++)
		if (counts[i])
			VECTOR_PUSH(pool, &parts,
				    pool_printf(pool, "%zu file%s %s", counts[i],
						counts[i] == 1 ? "" : "s", words[i]));
	return parts.count ? text_list(pool, &parts, ", ") : "only folders";
}

static void print_lines(const struct summing *work)
{
	struct pool *const pool = work->trees->pool;
	VECTOR_EACH(item, &work->nodes) {
		const struct node *const node = *item;
		if (node->whole.is_used)
			patch_text_note(work->text, "ignored folder %s/: %s",
					text_escape(pool, node->path),
					describe(pool, &node->whole));
		/* These are named: one may be .env, and the user needs its name to ask for it. */
		if (node->loose.is_used)
			patch_text_note(work->text, "ignored in %s/: %s (%s)",
					text_escape(pool, node->path), describe(pool, &node->loose),
					text_list(pool, &node->loose_names, ", "));
	}
}

void patch_sum_ignored(const struct trees *trees, const struct broker *broker,
		       const struct changes *changes, const struct strings *named,
		       const struct patch_text *text, bool *is_summed)
{
	struct summing work = { .trees = trees, .text = text };
	add_nodes(&work, changes);
	VECTOR_EACH(node, &work.nodes)
		if ((*node)->members.count && ((*node)->parent || broker->task))
			ask_git(&work, broker, *node);
	for (size_t i = 1; i < work.nodes.count; i++) {
		struct node *const node = work.nodes.items[i];
		node->ignored_top = node->parent->ignored_top;
		node->is_revealed = node->parent->is_revealed;
		if (!node->is_ignored)
			continue;
		if (!node->ignored_top && node->is_folder)
			node->ignored_top = node;
		node->is_revealed |= trees_is_listed(named, node->path);
		if (!node->change || node->change->is_conflict || node->is_revealed)
			continue;
		is_summed[node->change - changes->items] = true;
		count(trees->pool, node);
	}
	print_lines(&work);
}
