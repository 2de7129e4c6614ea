#include "policy/entry.h"

#include <ctype.h>
#include <limits.h>
#include <seccomp.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/destination.h"
#include "policy/value.h"

static int parse_quantity(const struct key *key, const char *text, uint64_t *value,
			  struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	if (key->unlimited_name && strcasecmp(text, key->unlimited_name) == 0)
		text = "unlimited";
	const int result = units_parse(key->unit, text, value, err);

	/* The usual advice for zero or too much, "unlimited", would be wrong for such a key. */
	if (key->finite && (result < 0 || *value == UNLIMITED))
		return error_set(err, 0,
				 "\"%.80s\" is not a finite %s above zero; write one such as %s",
				 text, key->unit == UNIT_MILLISECONDS ? "time" : "amount",
				 units_format(&pool, key->unit, 2000));
	if (result < 0 || *value == UNLIMITED)
		return result;
	if (*value < key->least)
		return error_set(err, 0, "\"%.80s\" is too small; the least is %s", text,
				 units_format(&pool, key->unit, key->least));
	if (key->most && *value > key->most)
		return error_set(err, 0,
				 "\"%.80s\" is too large; no limit is spelled \"unlimited\"", text);
	return 0;
}

static int parse_choice(const char *const *choices, const char *text, uint64_t *value,
			struct error *err)
{
	for (*value = 0; choices[*value]; ++*value)
		if (strcasecmp(choices[*value], text) == 0)
			return 0;

	error_format(err, 0, "unknown value \"%.80s\"; write %s", text, choices[0]);
	for (size_t i = 1; choices[i]; i++)
		error_format(err, 0, "%s%s%s", err->text, choices[i + 1] ? ", " : " or ",
			     choices[i]);
	return -1;
}

static int parse_switch(const char *text, uint64_t *value, struct error *err)
{
	static const char *const pairs[] = { "no", "yes", "false", "true", "off",
					     "on", "0",	  "1",	   NULL };
	if (parse_choice(pairs, text, value, err) < 0)
		return error_set(err, 0, "unknown value \"%.80s\"; write yes or no", text);
	*value %= 2;
	return 0;
}

int entry_parse_number(const struct key *key, const char *text, uint64_t *value, struct error *err)
{
	if (key->type == KEY_CHOICE)
		return parse_choice(key->choices, text, value, err);
	if (key->type == KEY_SWITCH)
		return parse_switch(text, value, err);
	return parse_quantity(key, text, value, err);
}

int entry_expand_home(struct pool *pool, const char **path, struct error *err)
{
	const char *const text = *path;
	if (text[0] != '~')
		return 0;
	if (text[1] && text[1] != '/')
		return error_set(err, 0,
				 "cannot expand \"%.200s\": only ~ and ~/ expand; write the full "
				 "path, or start it with ./",
				 text);
	const char *const home = home_dir(pool);
	if (!home) {
		error_format(err, ENOENT, "cannot find the home folder for \"%.200s\"", text);
		return error_fix(err, "set HOME");
	}
	*path = pool_printf(pool, "%s%s", home, text + 1);
	return 0;
}

static int check_path_length(const char *path, struct error *err)
{
	if (strlen(path) < PATH_MAX)
		return 0;
	return error_set(err, 0, "the path \"%.80s...\" is longer than %d bytes", path,
			 PATH_MAX - 1);
}

/* A missing optional path is passed over, so these mistakes would go unnoticed. */
static int check_optional(const char *path, struct error *err)
{
	if (!*path || isblank((unsigned char)*path) || *path == '?')
		return error_set(err, 0, "\"?%.200s\" needs a path right after the \"?\"", path);
	if (strchr(path, '*'))
		return error_set(err, 0, "\"?%.200s\": patterns do not expand; list each path",
				 path);
	if (*path == '$')
		return error_set(err, 0,
				 "\"?%.200s\": variables do not expand; write ~ or the full path",
				 path);
	return 0;
}

/* A whole list in one pair of quotes or in one flag, or a list with the wrong separator. */
static bool looks_like_list(const char *path, bool optional)
{
	if (strstr(path, ", /") || strstr(path, ", ~") || strstr(path, ", ?"))
		return true;
	return optional && (strstr(path, ", ") || strstr(path, " ?") || strstr(path, ";?") ||
			    strstr(path, ",?"));
}

static int parse_path(struct pool *pool, struct policy_text *entry, struct error *err)
{
	entry->optional = entry->text[0] == '?';
	if (looks_like_list(entry->text, entry->optional))
		return error_set(
			err, 0,
			"\"%.200s\" looks like several paths; repeat the flag or the key for each",
			entry->text);
	entry->text += entry->optional;
	if (entry->optional && check_optional(entry->text, err) < 0)
		return -1;
	if (entry_expand_home(pool, &entry->text, err) == 0)
		return check_path_length(entry->text, err);
	entry->text = NULL;
	return entry->optional && err->code == ENOENT ? 0 : -1;
}

/* Drops doubled and trailing slashes, and refuses "." and "..". */
static int normalize_path(struct pool *pool, const char **path, struct error *err)
{
	char *const normal = pool_alloc(pool, strlen(*path) + 1);
	char *out = normal;
	for (const char *part = *path; *(part += strspn(part, "/"));) {
		const size_t length = strcspn(part, "/");
		if (length <= 2 && strspn(part, ".") == length)
			return error_set(err, 0,
					 "\"%.200s\" has a \".\" or \"..\" part; write it without",
					 *path);
		if (part != *path)
			*out++ = '/';
		out = mempcpy(out, part, length);
		part += length;
	}
	*path = normal;
	return check_path_length(normal, err);
}

static int parse_mount_point(struct pool *pool, const char **path, struct error *err)
{
	if (entry_expand_home(pool, path, err) < 0)
		return -1;
	if (**path != '/')
		return error_set(err, 0, "\"%.200s\" is not absolute; write a path such as /work",
				 *path);
	if (normalize_path(pool, path, err) < 0)
		return -1;
	if (!**path)
		return error_set(err, 0,
				 "the task dir cannot be the jail's root; write a path "
				 "such as /work");
	return 0;
}

/* A file that sbxrun itself writes on the host, so it starts at the current folder. */
static int parse_file(struct pool *pool, const char **path, struct error *err)
{
	if (**path == '?')
		return error_set(err, 0, "\"%.200s\" needs no \"?\": a missing file is made",
				 *path);
	if (entry_expand_home(pool, path, err) < 0 || path_absolute(pool, *path, path, err) < 0)
		return -1;
	return check_path_length(*path, err);
}

static int parse_task_entry(struct pool *pool, const char **path, struct error *err)
{
	if (**path == '/' || **path == '~')
		return error_set(
			err, 0,
			"\"%.200s\" is not relative to the task dir; write an entry such as "
			".vscode/tasks.json",
			*path);
	if (**path == '?')
		return error_set(err, 0, "\"%.200s\" needs no \"?\": an entry may be missing",
				 *path);
	if (strpbrk(*path, "*?[$"))
		return error_set(err, 0,
				 "\"%.200s\": patterns and variables do not expand here; name each "
				 "file, or their folder",
				 *path);
	return normalize_path(pool, path, err);
}

static int parse_etc_entry(struct pool *pool, const char **path, struct error *err)
{
	if (**path == '/' || **path == '~')
		return error_set(err, 0,
				 "\"%.200s\" is not relative to /etc; write an entry such as "
				 "ssl/certs",
				 *path);
	if (**path == '?')
		return error_set(err, 0, "\"%.200s\" needs no \"?\": a missing entry is skipped",
				 *path);
	if (normalize_path(pool, path, err) < 0)
		return -1;
	const char *const pattern = strpbrk(*path, "*?[");
	if (pattern && strchr(pattern, '/'))
		return error_set(err, 0, "only the last part of \"%.200s\" may be a pattern",
				 *path);
	return 0;
}

static int check_variable(const char *text, bool needs_value, struct error *err)
{
	const size_t length = strcspn(text, "=");
	bool valid = length > 0 && !isdigit((unsigned char)*text);
	for (size_t i = 0; i < length; i++)
		valid = valid && (isalnum((unsigned char)text[i]) || text[i] == '_');

	if (needs_value && !text[length])
		return error_set(err, 0,
				 "\"%.80s\" is not NAME=VALUE; put a value that holds a comma in "
				 "double quotes, or pass a variable through with env.keep",
				 text);
	/* Only the name is shown: the value may be a secret. */
	const int shown = length < 80 ? (int)length : 80;
	if (!valid)
		return error_set(err, 0,
				 "\"%.*s\" is not a variable name; use letters, digits and _, with "
				 "no digit first",
				 shown, text);
	if (!needs_value && text[length])
		return error_set(err, 0, "%.*s is given a value; set it with env.set", shown, text);
	return 0;
}

static int parse_syscall(struct pool *pool, const char **name, struct error *err)
{
	const char *const lower = value_lower(pool, *name);

	/* libseccomp gives a negative number to a call that only other architectures have. */
	const int number = seccomp_syscall_resolve_name(lower);
	if (number == __NR_SCMP_ERROR)
		return error_set(err, 0, "unknown system call \"%.80s\"; see syscalls(2) for names",
				 *name);
	if (number < 0)
		return error_set(err, 0,
				 "the system call \"%s\" does not exist on this architecture; "
				 "remove it",
				 lower);
	*name = lower;
	return 0;
}

static int parse_host(struct pool *pool, const char **text, struct error *err)
{
	struct net_host host;
	if (net_host_parse(*text, &host, err) < 0)
		return -1;
	*text = net_host_format(pool, &host);
	return 0;
}

static int parse_ports(struct pool *pool, const char **text, struct error *err)
{
	struct net_ports ports;
	if (net_ports_parse(*text, &ports, err) < 0)
		return -1;
	*text = net_ports_format(pool, &ports);
	return 0;
}

static int parse_mapping(struct pool *pool, const char **text, struct error *err)
{
	struct net_mapping mapping;
	if (net_mapping_parse(*text, &mapping, err) < 0)
		return -1;
	*text = pool_printf(pool, "%s=%s", mapping.name,
			    net_address_format(pool, &mapping.address));
	return 0;
}

static int parse_range(struct pool *pool, const char **text, struct error *err)
{
	struct net_range range;
	if (net_range_parse(*text, &range, err) < 0)
		return -1;
	*text = pool_printf(pool, "%s/%u", net_address_format(pool, &range.base), range.bits);
	return 0;
}

static int parse_prefix(struct pool *pool, const char **text, struct error *err)
{
	struct url url;
	if (url_parse(pool, *text, URL_PREFIX, &url, err) < 0)
		return -1;
	*text = url_format(pool, &url);
	return 0;
}

int entry_parse_text(struct pool *pool, const struct key *key, struct policy_text *entry,
		     struct error *err)
{
	switch (key->type) {
	case KEY_PATHS:
	case KEY_PROGRAMS:
		return parse_path(pool, entry, err);
	case KEY_MOUNT_POINT:
		return parse_mount_point(pool, &entry->text, err);
	case KEY_FILE:
		return parse_file(pool, &entry->text, err);
	case KEY_TASK_ENTRIES:
		return parse_task_entry(pool, &entry->text, err);
	case KEY_ETC_ENTRIES:
		return parse_etc_entry(pool, &entry->text, err);
	case KEY_VARIABLES:
	case KEY_ASSIGNMENTS:
		return check_variable(entry->text, key->type == KEY_ASSIGNMENTS, err);
	case KEY_SYSCALLS:
		return parse_syscall(pool, &entry->text, err);
	case KEY_HOSTS:
		return parse_host(pool, &entry->text, err);
	case KEY_PORTS:
		return parse_ports(pool, &entry->text, err);
	case KEY_HOST_MAP:
		return parse_mapping(pool, &entry->text, err);
	case KEY_RANGES:
		return parse_range(pool, &entry->text, err);
	case KEY_URLS:
		return parse_prefix(pool, &entry->text, err);
	case KEY_ROUTE_API:
	case KEY_ROUTE_URL:
	case KEY_ROUTE_VARIABLE:
	case KEY_ROUTE_PRICES:
		return route_parse_entry(pool, key, &entry->text, err);
	case KEY_DEST_HOSTS:
	case KEY_DEST_ACCEPT:
	case KEY_DEST_SECRETS:
	case KEY_DEST_COMMANDS:
		return destination_parse_entry(pool, key, &entry->text, err);
	case KEY_QUANTITY:
	case KEY_CHOICE:
	case KEY_SWITCH:
		break;
	}
	return error_set(err, 0, "%s holds a number", key->name);
}
