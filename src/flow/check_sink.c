/* The sinks of a command: the network, the environment, protected writes and shells. */
#include <strings.h>

#include "base/text.h"
#include "flow/checker.h"
#include "policy/value.h"

struct label checker_control(const struct checker *checker)
{
	return label_join(checker->guards, checker->skipped);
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
	const char *const user_end = memrchr(start, '@', length);
	const char *const from = user_end ? user_end + 1 : start;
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

static void add_destination(struct checker *checker, const struct node *node,
			    struct destination *destination, const struct destination *other)
{
	if (destination->id && !text_equal(destination->id, other->id))
		checker_reject(checker, "host", node->span,
			       pool_printf(checker->pool,
					   "network egress to two destinations, %s and %s",
					   destination->name, other->name),
			       "write one command for each, or list both hosts in one [dest.NAME]");
	*destination = *other;
}

struct destination check_destination(struct checker *checker, const struct node *node,
				     const struct destination *listed)
{
	struct pool *const pool = checker->pool;
	const char *const named = node->simple->rights.destination;
	struct destination found = { 0 }, other;
	if (named && !destination_find(pool, &checker->destinations, named, &found))
		checker_reject(
			checker, "host", node->span,
			pool_printf(pool,
				    "network egress to \"%.100s\", which is no destination of "
				    "the policy",
				    named),
			"name a [dest.NAME] section, ai, or a host that is allowed");
	if (listed)
		add_destination(checker, node, &found, listed);
	LINKED_EACH(word, node->simple->words) {
		uint16_t port;
		const char *const host = find_host(pool, word, &port);
		if (!host)
			continue;
		const char *const place = pool_printf(pool, "%.260s:%u", host, port);
		if (destination_at(pool, &checker->destinations, host, port, &other))
			add_destination(checker, node, &found, &other);
		else
			checker_reject(checker, "host", node->span,
				       pool_printf(pool,
						   "network egress to %s, which is not allowed",
						   place),
				       pool_printf(pool, "--allow-host %s allows it", place));
	}
	return found;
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

static struct rejection *reject_input(struct checker *checker, const char *code,
				      const struct node *node, const char *sink,
				      const struct inputs *inputs, enum input_kind kind)
{
	const struct {
		const char *name, *hint;
	} kinds[] = {
		[INPUT_KIND_ARGS] = { inputs->tainted_argument, "give it only literals" },
		[INPUT_KIND_STDIN] = { "stdin", "feed it only literals, or nothing" },
		[INPUT_KIND_FILES] = { "what it reads from files",
				       "write \"with clean\" in front of it, so that it reads no "
				       "scratch files" },
		[INPUT_KIND_CONTROL] = { "control", CHECKER_ONLY_STOP },
	};
	struct rejection *const rejection =
		checker_reject(checker, code, node->span, sink, kinds[kind].hint);
	rejection->input = (struct tainted_input){ destination_input_names[kind], kinds[kind].name,
						   inputs->of[kind] };
	return rejection;
}

static const char *advise_network(const struct checker *checker, enum input_kind kind)
{
	struct strings takers = { 0 };
	if (kind == INPUT_KIND_CONTROL)
		return CHECKER_ONLY_STOP "; or the destination needs accept = control";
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

static const char *describe_egress(struct pool *pool, const struct destination *destination,
				   enum input_kind kind)
{
	if (!destination->id)
		return "network egress to a destination that is not known, which accepts nothing "
		       "tainted";
	return pool_printf(pool, "network egress to %s (destination \"%s\" accepts no tainted %s)",
			   destination->hosts.count == 1
				   ? net_host_format(pool, destination->hosts.items)
				   : destination->name,
			   destination->name, destination_input_names[kind]);
}

static void check_network(struct checker *checker, const struct node *node,
			  const struct destination *destination, const struct inputs *inputs)
{
	enum input_kind kind = find_tainted(inputs, destination->accepts);
	if (kind < INPUT_KIND_COUNT) {
		const char *const sink = describe_egress(checker->pool, destination, kind);
		struct rejection *const rejection =
			reject_input(checker, "net", node, sink, inputs, kind);
		rejection->dest = destination->name;
		rejection->hint = advise_network(checker, kind);
	}
	/* A tainted argument or file could make the command print the secret, or store it. */
	kind = find_tainted(inputs, 1U << INPUT_KIND_STDIN | 1U << INPUT_KIND_CONTROL);
	const char *const sink =
		"a command that holds a secret, which takes no tainted args or files";
	if (node->simple->grant.has_secret && kind < INPUT_KIND_COUNT)
		reject_input(checker, "env", node, sink, inputs, kind)->dest = destination->name;
}

void check_sinks(struct checker *checker, const struct node *node,
		 const struct destination *destination, const struct inputs *inputs)
{
	const struct grant *const grant = &node->simple->grant;
	const bool writes = grant->view == SUBJAIL_WRITE;
	const enum input_kind kind = find_tainted(inputs, 0);
	if (writes && grant->has_net)
		checker_reject(checker, "write", node->span,
			       "a protected write by a command that has the network",
			       "let it write to the task dir or /tmp");
	if (grant->has_net)
		check_network(checker, node, destination, inputs);
	if (writes && kind < INPUT_KIND_COUNT)
		reject_input(checker, "write", node, "a command that may write to protected paths",
			     inputs, kind);
	if (grant->has_env && kind < INPUT_KIND_COUNT)
		reject_input(checker, "env", node, "a read of the environment", inputs, kind);
	checker->sinks += writes || grant->has_env || grant->has_net;
	checker->strict_sinks +=
		writes || grant->has_env ||
		(grant->has_net && !(destination->accepts & 1U << INPUT_KIND_CONTROL));
}

/* With -c or a script's name, a shell's stdin is only data. */
static bool reads_commands(const struct word *words)
{
	LINKED_EACH(word, words->next) {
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
	if (!label_is_tainted(text) || !text_has_word("sh bash dash", words->start) ||
	    !(word || reads_commands(words)))
		return;
	struct rejection *const rejection = checker_reject(
		checker, "exec", node->span,
		pool_printf(checker->pool, "%s, which would run the text", words->start),
		"save it to a file and run that, which gets no network, secrets or protected "
		"writes");
	rejection->input = word ? (struct tainted_input){ "args", "the text after -c", text }
				: (struct tainted_input){ "stdin", "stdin", text };
}
