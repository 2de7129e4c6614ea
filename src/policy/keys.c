#include "policy/keys.h"

#include <strings.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/nearest.h"

#define FIELD(member, kind, by) \
	.offset = offsetof(struct policy, member), .type = (kind), .order = (by)
#define QUANTITY(member, in) FIELD(member, KEY_QUANTITY, ORDER_LIMIT), .unit = (in)

static const char *const task_modes[] = {
	[TASK_NONE] = "none",	  [TASK_READ] = "read",	  [TASK_TEMP] = "temp",
	[TASK_REVIEW] = "review", [TASK_WRITE] = "write", NULL,
};

static const char *const toolchains[] = {
	[TOOLCHAINS_SYSTEM] = "system", [TOOLCHAINS_PATH] = "path", NULL
};

static const char *const flow_modes[] = { [FLOW_OFF] = "off", [FLOW_REQUIRED] = "required", NULL };

const struct key key_table[] = {
	{ "fs.task", "--task", "MODE", "the task dir: none, read, temp, review or write",
	  FIELD(fs.task, KEY_CHOICE, ORDER_TASK), .choices = task_modes },
	{ "fs.ro", "--ro", "PATH", "grant a host path, read-only",
	  FIELD(fs.ro, KEY_PATHS, ORDER_READ_GRANTS) },
	{ "fs.rw", "--rw", "PATH", "grant a host path, writable",
	  FIELD(fs.rw, KEY_PATHS, ORDER_WRITE_GRANTS) },
	{ "fs.hide", "--hide", "PATH", "make an existing path unreadable",
	  FIELD(fs.hide, KEY_PATHS, ORDER_HIDDEN) },
	{ "fs.protect", "--protect", "PATH", "make an existing path read-only",
	  FIELD(fs.protect, KEY_PATHS, ORDER_PROTECTED) },
	{ "fs.device", "--device", "PATH", "grant a device node",
	  FIELD(fs.device, KEY_PATHS, ORDER_DEVICES) },
	{ "fs.mount-at", "--mount-at", "PATH", "where the task dir appears in the jail",
	  FIELD(fs.mount_at, KEY_MOUNT_POINT, ORDER_FIXED) },
	{ "fs.etc", NULL, "ENTRY", "show an entry of the host's /etc",
	  FIELD(fs.etc, KEY_ETC_ENTRIES, ORDER_ETC) },
	{ "fs.autorun", NULL, "NAME", "a file of the task dir that the host's tools run unasked",
	  FIELD(fs.autorun, KEY_TASK_ENTRIES, ORDER_SUPERSET) },
	{ "fs.toolchains", NULL, "WHICH", "system, or path for those on the caller's PATH too",
	  FIELD(fs.toolchains, KEY_CHOICE, ORDER_GRANT), .choices = toolchains },
	{ "fs.repo", "--repo", NULL, "let git see the repository that encloses the task dir",
	  FIELD(fs.repo, KEY_SWITCH, ORDER_GRANT) },

	{ "env.keep", "--env", "NAME", "pass a variable through",
	  FIELD(env.keep, KEY_VARIABLES, ORDER_SUBSET) },
	{ "env.set", "--env", "NAME=VALUE", "set a variable",
	  FIELD(env.set, KEY_ASSIGNMENTS, ORDER_ASSIGNMENTS) },

	{ "limits.time", "--time", "TIME", "wall-clock time",
	  QUANTITY(limits.time_ms, UNIT_MILLISECONDS) },
	{ "limits.cpu-time", "--cpu-time", "TIME", "CPU time of the whole tree",
	  QUANTITY(limits.cpu_time_ms, UNIT_MILLISECONDS) },
	/* The kernel takes no quota below 1 ms in a period of 100 ms, nor above 2^44 us. */
	{ "limits.cpus", "--cpus", "CORES", "CPU rate, such as 0.5",
	  QUANTITY(limits.millicpus, UNIT_MILLICPUS), .least = 10, .most = 1000000000 },
	{ "limits.memory", "--memory", "SIZE", "real memory of the whole tree",
	  QUANTITY(limits.memory_bytes, UNIT_BYTES) },
	{ "limits.pids", "--pids", "COUNT", "processes and threads",
	  QUANTITY(limits.pids, UNIT_COUNT) },
	{ "limits.output", "--max-output", "SIZE", "stdout plus stderr",
	  QUANTITY(limits.output_bytes, UNIT_BYTES) },
	{ "limits.file-size", "--file-size", "SIZE", "largest file",
	  QUANTITY(limits.file_size_bytes, UNIT_BYTES), .unlimited_name = "inherited" },
	{ "limits.disk", "--disk", "SIZE", "what the jail may add to the disk",
	  QUANTITY(limits.disk_bytes, UNIT_BYTES) },
	{ "limits.grace", "--grace", "TIME", "time from TERM to KILL",
	  QUANTITY(limits.grace_ms, UNIT_MILLISECONDS), .finite = true },
	{ "limits.calls", "--calls", "COUNT", "calls over a box's life",
	  QUANTITY(limits.calls, UNIT_COUNT) },
	{ "limits.total-time", "--total-time", "TIME", "wall-clock time of all of a box's calls",
	  QUANTITY(limits.total_time_ms, UNIT_MILLISECONDS) },

	{ "syscalls.allow", NULL, "NAME", "allow a system call",
	  FIELD(syscalls.allow, KEY_SYSCALLS, ORDER_SUBSET) },
	{ "syscalls.deny", NULL, "NAME", "deny a system call",
	  FIELD(syscalls.deny, KEY_SYSCALLS, ORDER_SUPERSET) },

	{ "exec.allow", "--allow-exec", "PROGRAM", "let only the listed programs start",
	  FIELD(exec, KEY_PROGRAMS, ORDER_PROGRAMS) },

	{ "net.allow", "--allow-host", "HOST[:PORT]",
	  "TCP to a host or *.DOMAIN; no port means 80 and 443",
	  FIELD(net.allow, KEY_HOSTS, ORDER_HOSTS) },
	{ "net.host-port", "--host-port", "PORT[:JAIL]", "reach a port of the host's loopback",
	  FIELD(net.host_port, KEY_PORTS, ORDER_SUBSET) },
	{ "net.publish", "--publish", "[HOST:]PORT",
	  "show a port of the jail on the host's loopback",
	  FIELD(net.publish, KEY_PORTS, ORDER_SUBSET) },
	{ "net.map", "--map-host", "NAME=ADDRESS", "give a name a fixed address",
	  FIELD(net.map, KEY_HOST_MAP, ORDER_HOST_MAP) },
	{ "net.private", NULL, "RANGE", "let granted names resolve to a private range",
	  FIELD(net.private, KEY_RANGES, ORDER_RANGES) },

	{ "fetch.allow", "--allow-fetch", "URL", "let sbxrun fetch GET what is under a URL",
	  FIELD(fetch.allow, KEY_URLS, ORDER_URLS) },
	{ "fetch.size", NULL, "SIZE", "largest body of a fetch",
	  QUANTITY(fetch.size_bytes, UNIT_BYTES) },
	{ "fetch.time", NULL, "TIME", "wall-clock time of a fetch",
	  QUANTITY(fetch.time_ms, UNIT_MILLISECONDS) },
	{ "fetch.redirects", NULL, "COUNT", "redirects that a fetch follows",
	  QUANTITY(fetch.redirects, UNIT_COUNT) },

	{ "ai.budget", "--budget", "DOLLARS", "spend on AI routes, over a run or a box's life",
	  QUANTITY(ai.budget, UNIT_NANODOLLARS) },
	{ "ai.NAME.api", NULL, "API", "a route to a model provider: openai or anthropic",
	  FIELD(ai.api, KEY_ROUTE_API, ORDER_SUBSET) },
	{ "ai.NAME.url", NULL, "URL", "the provider's base URL",
	  FIELD(ai.url, KEY_ROUTE_URL, ORDER_SUBSET) },
	{ "ai.NAME.key-env", NULL, "VARIABLE", "where the key is, outside the jail",
	  FIELD(ai.key_env, KEY_ROUTE_VARIABLE, ORDER_SUBSET) },
	{ "ai.NAME.price", NULL, "PRICE", "MODEL IN OUT, in dollars for a million tokens",
	  FIELD(ai.price, KEY_ROUTE_PRICES, ORDER_PRICES) },

	{ "flow.mode", NULL, "MODE", "analyse every command line first: off or required",
	  FIELD(flow.mode, KEY_CHOICE, ORDER_FLOW_MODE), .choices = flow_modes },
	{ "flow.trusted", NULL, "PATH", "a part of the task dir that only trusted data may reach",
	  FIELD(flow.trusted, KEY_PATHS, ORDER_TRUSTED) },
	{ "flow.tainted", NULL, "PATH", "a read-only path whose data is not trusted",
	  FIELD(flow.tainted, KEY_PATHS, ORDER_TAINTED) },
	{ "dest.NAME.hosts", NULL, "HOST[:PORT]", "allowed hosts that are one party",
	  FIELD(dest.hosts, KEY_DEST_HOSTS, ORDER_DESTINATIONS) },
	{ "dest.NAME.accept", NULL, "KIND",
	  "tainted args, stdin, files, control or all may go there",
	  FIELD(dest.accept, KEY_DEST_ACCEPT, ORDER_DESTINATIONS) },
	{ "dest.NAME.secrets", NULL, "VARIABLE", "a secret that a program may send only there",
	  FIELD(dest.secrets, KEY_DEST_SECRETS, ORDER_SUBSET) },
	{ "dest.NAME.commands", NULL, "WORDS", "a command that talks to it, such as npm ci",
	  FIELD(dest.commands, KEY_DEST_COMMANDS, ORDER_SUBSET) },

	{ "box.idle", NULL, "TIME", "stop an idle box's processes",
	  QUANTITY(box.idle_ms, UNIT_MILLISECONDS) },
	{ "box.locked", NULL, "yes|no", "refuse any change to a box's policy",
	  FIELD(box.locked, KEY_SWITCH, ORDER_SWITCH) },

	{ "audit.log", "--audit", "FILE", "append a JSON line for each call, refusal and limit",
	  FIELD(audit.log, KEY_FILE, ORDER_LOG) },

	{ "jail.strict", "--strict", NULL, "refuse to run on a weaker mechanism",
	  FIELD(jail.strict, KEY_SWITCH, ORDER_SWITCH) },
	{ 0 },
};

const size_t key_count = ARRAY_SIZE(key_table) - 1;

static const char *last_part(const char *name)
{
	const char *const dot = strrchr(name, '.');
	return dot ? dot + 1 : name;
}

/* Whether `name` starts as the key does, up to its first dot. */
static bool starts_alike(const struct key *key, const char *name)
{
	return strncasecmp(name, key->name, strcspn(key->name, ".") + 1) == 0;
}

const struct key *key_find(const char *name)
{
	const bool is_named = strchr(name, '.') != strrchr(name, '.');
	for (const struct key *key = key_table; key->name; key++)
		if (is_named ? key_is_named(key) && starts_alike(key, name) &&
				       strcasecmp(last_part(key->name), last_part(name)) == 0
			     : strcasecmp(key->name, name) == 0)
			return key;
	return NULL;
}

const struct key *key_find_flag(const char *flag, const char *value)
{
	const bool assigns = value && strchr(value, '=');
	for (const struct key *key = key_table; key->name; key++)
		if (key->flag && text_equal(key->flag, flag) &&
		    !(assigns && key->type == KEY_VARIABLES))
			return key;
	return NULL;
}

static const char *nearest_name(const char *name)
{
	/* The right word in the wrong section, or the flag's word in place of the key's. */
	const char *const word = last_part(name);
	struct nearest anywhere = { .word = name }, same_word = { .word = name };
	for (const struct key *key = key_table; key->name; key++) {
		nearest_offer(&anywhere, key->name);
		if (strcasecmp(word, last_part(key->name)) == 0 ||
		    (key->flag && strcasecmp(word, key->flag + 2) == 0))
			nearest_offer(&same_word, key->name);
	}
	return same_word.best ? same_word.best : anywhere.best;
}

const struct key *key_require(const char *name, struct error *err)
{
	const struct key *const key = key_find(name);
	if (!key)
		error_format(err, 0, "unknown key \"%.80s\"; the nearest is %s", name,
			     nearest_name(name));
	return key;
}

bool key_in_section(const struct key *key, const char *section)
{
	if (key_is_named(key))
		return starts_alike(key, section);
	const size_t length = (size_t)(last_part(key->name) - 1 - key->name);
	return strlen(section) == length && strncasecmp(key->name, section, length) == 0;
}

bool key_is_list(const struct key *key)
{
	switch (key->type) {
	case KEY_QUANTITY:
	case KEY_CHOICE:
	case KEY_SWITCH:
	case KEY_MOUNT_POINT:
	case KEY_FILE:
		return false;
	case KEY_PATHS:
	case KEY_ETC_ENTRIES:
	case KEY_TASK_ENTRIES:
	case KEY_VARIABLES:
	case KEY_ASSIGNMENTS:
	case KEY_SYSCALLS:
	case KEY_PROGRAMS:
	case KEY_HOSTS:
	case KEY_PORTS:
	case KEY_HOST_MAP:
	case KEY_RANGES:
	case KEY_URLS:
	case KEY_ROUTE_API:
	case KEY_ROUTE_URL:
	case KEY_ROUTE_VARIABLE:
	case KEY_ROUTE_PRICES:
	case KEY_DEST_HOSTS:
	case KEY_DEST_ACCEPT:
	case KEY_DEST_SECRETS:
	case KEY_DEST_COMMANDS:
		break;
	}
	return true;
}

bool key_takes_commas(const struct key *key)
{
	return key_is_of_route(key) ? key->type == KEY_ROUTE_PRICES : key_is_list(key);
}

bool key_is_number(const struct key *key)
{
	return key->type == KEY_QUANTITY || key->type == KEY_CHOICE || key->type == KEY_SWITCH;
}

static const char *number_text(struct pool *pool, const struct key *key, uint64_t value)
{
	if (key->type == KEY_SWITCH)
		return value ? "yes" : "no";
	if (key->type == KEY_CHOICE)
		return key->choices[value];
	if (value == UNLIMITED && key->unlimited_name)
		return key->unlimited_name;
	return units_format(pool, key->unit, value);
}

struct policy_list key_values(struct pool *pool, const struct key *key, const struct policy *policy)
{
	const void *const field = key_field(key, policy);
	struct policy_text single = { 0 };
	if (key->type == KEY_PROGRAMS) {
		const struct policy_programs *const programs = field;
		if (programs->restricted)
			return programs->allow;
		single = (struct policy_text){ .text = "any", .origin = programs->origin };
	} else if (key_is_list(key)) {
		return *(const struct policy_list *)field;
	} else if (!key_is_number(key)) {
		single = *(const struct policy_text *)field;
	} else {
		const struct policy_number *const number = field;
		single.text = number_text(pool, key, number->value);
		single.origin = number->origin;
	}

	struct policy_list values = { 0 };
	if (single.text)
		VECTOR_PUSH(pool, &values, single);
	return values;
}
