#include "git/allowed.h"

#include "base/cleanup.h"
#include "base/text.h"

/* A section that ends in a dot stands for its subsections. */
struct rule {
	const char *section, *keys;
};

static const struct rule plain[] = {
	{ "core",
	  "repositoryformatversion filemode bare logallrefupdates symlinks ignorecase "
	  "precomposeunicode autocrlf eol safecrlf checkroundtripencoding whitespace abbrev "
	  "quotepath commentchar commentstring sparsecheckout sparsecheckoutcone splitindex "
	  "trustctime checkstat compression bigfilethreshold longpaths" },
	{ "extensions", "objectformat compatobjectformat worktreeconfig preciousobjects "
			"relativeworktrees submodulepathconfig" },
	{ "index", "sparse version" },
	{ "sparse", "expectfilesoutsideofpatterns" },
	{ "user", "name email useconfigonly" },
	{ "author", "name email" },
	{ "committer", "name email" },
	{ "i18n", "commitencoding logoutputencoding" },
	{ "init", "defaultbranch defaultobjectformat defaultrefformat" },
	{ "apply", "whitespace ignorewhitespace" },
	{ "commit", "cleanup verbose" },
	{ "diff", "algorithm renames renamelimit context indentheuristic mnemonicprefix noprefix "
		  "ignoresubmodules submodule" },
	{ "diff.", "xfuncname wordregex binary algorithm" },
	{ "merge",
	  "ff conflictstyle renames renamelimit renormalize directoryrenames log autostash" },
	{ "rebase", "autosquash autostash updaterefs" },
	{ "rerere", "enabled autoupdate" },
	{ "pull", "ff rebase" },
	{ "push", "default autosetupremote followtags" },
	{ "fetch", "prune prunetags" },
	{ "status", "showuntrackedfiles short branch relativepaths renames" },
	{ "log", "date decorate follow mailmap" },
	{ "color", "ui" },
	{ "gc", "auto" },
	{ "maintenance", "auto" },
	{ "lfs", "repositoryformatversion" },
	{ "branch", "autosetupmerge autosetuprebase sort" },
	{ "branch.", "merge rebase" },
	{ "remote.", "fetch push mirror prune tagopt promisor partialclonefilter" },
	{ "submodule", "active" },
	{ "submodule.", "active ignore branch shallow" },
};

static const struct rule addresses[] = {
	{ "extensions", "partialclone" },
	{ "branch.", "remote pushremote" },
	{ "remote.", "url pushurl" },
	{ "submodule.", "url" },
};

static bool is_listed(const struct git_setting *setting, const struct rule *rules, size_t count)
{
	const size_t length = strlen(setting->section);
	/* A URL with a password in it can be used as the name of a remote. */
	if (setting->subsection && strstr(setting->subsection, "://"))
		return false;
	for (size_t i = 0; i < count; i++)
		if (text_starts(rules[i].section, setting->section) &&
		    text_equal(rules[i].section + length, setting->subsection ? "." : ""))
			return text_has_word(rules[i].keys, setting->key);
	return false;
}

bool gitallowed_is_plain(const struct git_setting *setting)
{
	/* Any other value can name another place for the refs. */
	if (gitconfig_is(setting, "extensions", "refstorage"))
		return text_has_word("files reftable", setting->value);
	return is_listed(setting, plain, ARRAY_SIZE(plain));
}

bool gitallowed_is_address(const struct git_setting *setting)
{
	return is_listed(setting, addresses, ARRAY_SIZE(addresses));
}

/* Drops the user, password and query of a URL. An ssh user's name is no secret. */
static const char *without_credentials(struct pool *pool, const char *url)
{
	const char *const scheme_end = strstr(url, "://");
	if (!scheme_end)
		return url;
	const char *const authority = scheme_end + 3;
	/* A password can hold a slash, but only after a colon. */
	const size_t length = strcspn(authority, "/");
	const char *const at = memchr(authority, ':', length) ? strrchr(authority, '@')
							      : memrchr(authority, '@', length);
	const bool is_ssh_user =
		at && text_starts(url, "ssh:") && !memchr(authority, ':', (size_t)(at - authority));
	const char *const host = at && !is_ssh_user ? at + 1 : authority;
	return pool_printf(pool, "%.*s%.*s", (int)(authority - url), url, (int)strcspn(host, "?#"),
			   host);
}

/* Git would misread the repository without its extensions, or the paths that they rely on. */
static bool is_layout(const struct git_setting *setting)
{
	static const struct rule places[] = { { "core", "worktree" }, { "submodule.", "gitdir" } };
	return (text_equal(setting->section, "extensions") && !setting->subsection) ||
	       is_listed(setting, places, ARRAY_SIZE(places));
}

struct git_settings gitallowed_public(struct pool *pool, const struct git_settings *settings)
{
	struct git_settings kept = { 0 };
	VECTOR_EACH(setting, settings) {
		struct git_setting copy = *setting;
		if (gitallowed_is_address(setting) && !text_equal(setting->key, "pushurl"))
			copy.value = without_credentials(pool, setting->value);
		else if (!gitallowed_is_plain(setting) && !is_layout(setting))
			continue;
		VECTOR_PUSH(pool, &kept, copy);
	}
	return kept;
}
