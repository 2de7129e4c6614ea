/* The sinks of a command: the network, the environment, protected writes and shells. */
#include <strings.h>

#include "base/text.h"
#include "flow/checker.h"
#include "policy/value.h"

struct label checker_control(const struct checker *checker)
{
	return label_join(checker->hard, checker->skipped);
}

/* The host and port of a word whose literal start is a whole http(s)://HOST[:PORT]. */
static const char *find_host(struct pool *pool, const struct word *word, uint16_t *port)
{
	const bool is_https = strncasecmp(word->start, "https://", 8) == 0;
	if (!is_https && strncasecmp(word->start, "http://", 7) != 0)
		return NULL;
	const char *const start = word->start + 7 + is_https;
	const size_t length = strcspn(start, "/?#");
	if (!start[length] && !word->is_literal)
		return NULL;
	const char *const user_end = memrchr(start, '@', length), *const from =
									  user_end ? user_end + 1
										   : start;
	char *const host = pool_strndup(pool, from, length - (size_t)(from - start));
	char *const colon = strrchr(host, ':');
	struct error ignored;
	*port = is_https ? 443 : 80;
	if (colon && net_port_parse(colon + 1, strlen(colon + 1), port, &ignored) == 0)
		*colon = '\0';
	if (text_ends(host, "."))
		host[strlen(host) - 1] = '\0';
	return value_lower(pool, host);
}

static void refuse_host(struct checker *checker, const struct node *node, const char *sink,
			const char *hint)
{
	checker_reject(checker,
		       (struct rejection){
			       .code = "host", .span = node->span, .sink = sink, .hint = hint });
}

static void add_destination(struct checker *checker, const struct node *node,
			    struct destination *destination, const struct destination *other)
{
	if (destination->id && !text_equal(destination->id, other->id))
		refuse_host(checker, node,
			    pool_printf(checker->pool,
					"network egress to two destinations, %s and %s",
					destination->name, other->name),
			    "write one command for each, or list both hosts in one [dest.NAME]");
	*destination = *other;
}

bool check_destination(struct checker *checker, const struct node *node,
		       const struct destination *listed, struct destination *destination)
{
	struct pool *const pool = checker->pool;
	const char *const named = node->simple->rights.destination;
	struct destination other;
	if (named && !destination_find(pool, &checker->destinations, named, destination))
		refuse_host(checker, node,
			    pool_printf(pool,
					"network egress to \"%.100s\", which is no destination of "
					"the policy",
					named),
			    "name a [dest.NAME] section, ai, or a host that is allowed");
	if (listed)
		add_destination(checker, node, destination, listed);
	CHAIN_EACH(word, node->simple->words) {
		uint16_t port;
		const char *const host = find_host(pool, word, &port);
		if (host && destination_at(pool, &checker->destinations, host, port, &other))
			add_destination(checker, node, destination, &other);
		else if (host)
			refuse_host(
				checker, node,
				pool_printf(pool,
					    "network egress to %.260s:%u, which is not allowed",
					    host, port),
				pool_printf(pool, "--allow-host %.260s:%u allows it", host, port));
	}
	return destination->id;
}

static const char *name_value(const struct inputs *inputs, enum input_kind kind)
{
	static const char *const names[] = { NULL, "stdin", "what it reads from files", "control" };
	return kind == INPUT_KIND_ARGS ? inputs->tainted_argument : names[kind];
}

/* The first tainted kind that is not among `accepts`, or INPUT_KIND_COUNT. */
static enum input_kind find_tainted(const struct inputs *inputs, unsigned accepts)
{
	enum input_kind kind = INPUT_KIND_ARGS;
	while (kind < INPUT_KIND_COUNT &&
	       (!label_is_tainted(inputs->of[kind]) || (accepts & 1U << kind)))
		kind++;
	return kind;
}

static void refuse_input(struct checker *checker, struct rejection rejection,
			 const struct inputs *inputs, enum input_kind kind)
{
	static const char *const hints[] = {
		"give it only literals",
		"feed it only literals, or nothing",
		"write \"with clean\" in front of it, so that it reads no scratch files",
		"let tainted data only stop the program, with set -e or one && chain",
	};
	rejection.input = destination_input_names[kind];
	rejection.value = name_value(inputs, kind);
	rejection.label = inputs->of[kind];
	rejection.hint = rejection.hint ? rejection.hint : hints[kind];
	checker_reject(checker, rejection);
}

static const char *advise_network(const struct checker *checker, enum input_kind kind)
{
	struct strings takers = { 0 };
	if (kind == INPUT_KIND_CONTROL)
		return "let tainted data only stop the program, with set -e or one && chain; or "
		       "the destination needs accept = control";
	if (kind == INPUT_KIND_FILES)
		return "use -o FILE or > FILE for what it writes, or \"with clean\"; to read "
		       "scratch, its destination needs accept = files";
	VECTOR_EACH(destination, &checker->destinations.named)
		if (destination->accepts & 1U << INPUT_KIND_STDIN)
			VECTOR_PUSH(checker->pool, &takers, destination->name);
	return pool_printf(
		checker->pool,
		"send only literals here, or pipe the data to a destination that accepts stdin: %s",
		takers.count ? text_list(checker->pool, &takers, ", ") : "the policy has none");
}

static void check_network(struct checker *checker, const struct node *node,
			  const struct destination *destination, const struct inputs *inputs)
{
	struct pool *const pool = checker->pool;
	enum input_kind kind = find_tainted(inputs, destination->accepts);
	if (kind < INPUT_KIND_COUNT) {
		const char *const where = destination->hosts.count == 1
						  ? net_host_format(pool, destination->hosts.items)
						  : destination->name;
		refuse_input(
			checker,
			(struct rejection){
				.code = "net",
				.span = node->span,
				.dest = destination->name,
				.sink = destination->id
						? pool_printf(pool,
							      "network egress to %s (destination "
							      "\"%s\" accepts no tainted %s)",
							      where, destination->name,
							      destination_input_names[kind])
						: "network egress to a destination that is not "
						  "known, which accepts nothing tainted",
				.hint = advise_network(checker, kind) },
			inputs, kind);
	}
	/* A tainted argument or file could make the command print the secret, or store it. */
	kind = find_tainted(inputs, 1U << INPUT_KIND_STDIN | 1U << INPUT_KIND_CONTROL);
	if (node->simple->grant.has_secret && kind < INPUT_KIND_COUNT)
		refuse_input(checker,
			     (struct rejection){ .code = "env",
						 .span = node->span,
						 .dest = destination->name,
						 .sink = "a command that holds a secret, which "
							 "takes no tainted args or files" },
			     inputs, kind);
}

void check_sinks(struct checker *checker, const struct node *node,
		 const struct destination *destination, const struct inputs *inputs)
{
	const struct grant *const grant = &node->simple->grant;
	const bool writes = grant->view == SUBJAIL_WRITE;
	const enum input_kind kind = find_tainted(inputs, 0);
	if (writes && grant->has_net)
		checker_reject(
			checker,
			(struct rejection){
				.code = "write",
				.span = node->span,
				.sink = "a protected write by a command that has the network",
				.hint = "let it write to the task dir or /tmp" });
	if (grant->has_net)
		check_network(checker, node, destination, inputs);
	if ((writes || grant->has_env) && kind < INPUT_KIND_COUNT)
		refuse_input(checker,
			     (struct rejection){
				     .code = writes ? "write" : "env",
				     .span = node->span,
				     .sink = writes ? "a command that may write to protected paths"
						    : "a read of the environment" },
			     inputs, kind);
	checker->sinks += writes || grant->has_env || grant->has_net;
	checker->ordered_sinks +=
		writes || grant->has_env ||
		(grant->has_net && !(destination->accepts & 1U << INPUT_KIND_CONTROL));
}

/* With -c or a script's name, a shell's stdin is only data. */
static bool reads_commands(const struct word *words)
{
	CHAIN_EACH(word, words->next) {
		const bool is_short = word->start[0] == '-' && word->start[1] != '-';
		if (word->start[0] != '-' || (is_short && strpbrk(word->start, "cs")))
			return is_short && !strchr(word->start, 'c');
	}
	return true;
}

void check_shell(struct checker *checker, const struct node *node, const struct word *word,
		 struct label text)
{
	const struct word *const words = node->simple->words;
	if (label_is_tainted(text) && text_has_word("sh bash dash", words->start) &&
	    (word || reads_commands(words)))
		checker_reject(
			checker,
			(struct rejection){ .code = "exec",
					    .span = node->span,
					    .sink = pool_printf(checker->pool,
								"%s, which would run the text",
								words->start),
					    .input = word ? "args" : "stdin",
					    .value = word ? "the text after -c" : "stdin",
					    .label = text,
					    .hint = "save it to a file and run that, which gets no "
						    "network, secrets or protected writes" });
}
