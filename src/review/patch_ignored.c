#include "review/patch_ignored.h"

#include "base/text.h"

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
	/* The sum of all that is below an ignored_top, or of any other folder's own ignored files.
	 */
	bool has_sum;
	size_t added, changed, removed;
	struct strings names;
};

static struct node *add_node(const struct trees *trees, struct nodes *nodes, struct node *parent,
			     const char *path, const struct change *change)
{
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
	VECTOR_PUSH(trees->pool, nodes, node);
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

/* In `nodes`, a folder comes before what is in it. */
static void add_nodes(const struct trees *trees, const struct changes *changes, struct nodes *nodes)
{
	struct pool *const pool = trees->pool;
	struct node *last = pool_alloc(pool, sizeof(*last));
	*last = (struct node){ .path = ".", .work_tree = last, .is_folder = true };
	VECTOR_PUSH(pool, nodes, last);
	VECTOR_EACH(change, changes) {
		const char *const path = change->path;
		if (change->treatment != TREAT_APPLY || text_equal(path, "."))
			continue;
		while (last->parent && !trees_within(path, last->path))
			last = last->parent;
		for (const char *slash; (slash = strchr(below(last, path), '/'));)
			last = add_node(trees, nodes, last,
					pool_strndup(pool, path, (size_t)(slash - path)), NULL);
		last = add_node(trees, nodes, last, path, change);
	}
}

/* Sets `is_ignored` for the members of a work tree. If git fails, none is ignored. */
static void ask_git(const struct job *job, const struct node *work_tree, struct strings *lines)
{
	struct pool *const pool = job->trees.pool;
	struct strings paths = { 0 }, ignored = { 0 };
	struct error err;
	VECTOR_PUSH(pool, &paths, work_tree->path);
	VECTOR_EACH(node, &work_tree->members)
		VECTOR_PUSH(pool, &paths,
			    pool_printf(pool, "%s%s", below(work_tree, (*node)->path),
					(*node)->is_folder ? "/" : ""));
	if (broker_list(job, BROKER_LIST_IGNORED, &paths, &ignored, &err) < 0)
		VECTOR_PUSH(pool, lines,
			    pool_printf(pool, "ignored files are shown too in %s/: %s",
					text_escape(pool, work_tree->path),
					text_escape(pool, err.text)));
	for (size_t i = 0; i < work_tree->members.count; i++)
		work_tree->members.items[i]->is_ignored =
			trees_is_listed(&ignored, paths.items[i + 1]);
}

static void count(struct pool *pool, const struct node *node)
{
	const mode_t old = node->change->old.st_mode, new = node->change->new.st_mode;
	struct node *const folder = node->ignored_top ? node->ignored_top : node->parent;
	folder->has_sum = true;
	if (!node->is_folder) {
		folder->added += !old;
		folder->changed += old && new;
		folder->removed += !new;
	}
	if (!node->ignored_top)
		VECTOR_PUSH(pool, &folder->names, text_escape(pool, path_name(node->path)));
}

static const char *describe(struct pool *pool, const struct node *folder)
{
	static const char *const words[] = { "added", "changed", "removed" };
	const size_t counts[] = { folder->added, folder->changed, folder->removed };
	struct strings parts = { 0 };
	for (size_t i = 0; i < 3; i++)
		if (counts[i])
			VECTOR_PUSH(pool, &parts,
				    pool_printf(pool, "%zu file%s %s", counts[i],
						counts[i] == 1 ? "" : "s", words[i]));
	const char *const sum = parts.count ? text_list(pool, &parts, ", ") : "only folders";
	const char *const path = text_escape(pool, folder->path);
	if (folder->ignored_top)
		return pool_printf(pool, "ignored folder %s/: %s", path, sum);
	/* These are named: one may be .env, and the user needs its name to ask for it. */
	return pool_printf(pool, "ignored in %s/: %s (%s)", path, sum,
			   text_list(pool, &folder->names, ", "));
}

struct strings patch_sum_ignored(const struct job *job, const struct changes *changes,
				 const struct strings *named, bool *is_summed)
{
	struct pool *const pool = job->trees.pool;
	struct strings lines = { 0 };
	struct nodes nodes = { 0 };
	add_nodes(&job->trees, changes, &nodes);
	VECTOR_EACH(node, &nodes)
		if ((*node)->members.count && ((*node)->parent || job->task.path))
			ask_git(job, *node, &lines);
	for (size_t i = 1; i < nodes.count; i++) {
		struct node *const node = nodes.items[i];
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
		count(pool, node);
	}
	VECTOR_EACH(node, &nodes)
		if ((*node)->has_sum)
			VECTOR_PUSH(pool, &lines, describe(pool, *node));
	return lines;
}
