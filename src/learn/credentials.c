#include "learn/credentials.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/text.h"
#include "policy/place.h"
#include "policy/value.h"
#include "record/redact.h"

#define STORES                                                                                   \
	".ssh .gnupg .aws .azure .kube .docker .oci .pki .netrc _netrc .npmrc npmrc .yarnrc "    \
	".yarnrc.yml .pypirc .pgpass .my.cnf .env .envrc .mozilla .thunderbird .terraformrc "    \
	".terraform.d .s3cfg .boto .claude .claude.json .codex .gemini .git .xauthority shadow " \
	"gshadow machine-id settings.xml gradle.properties kubeconfig .bunfig.toml nuget.config"
#define CONFIG_STORES "gh glab-cli hub gcloud rclone doctl op sops google-chrome chromium 1password"

/* Each counts as a whole word of a name. */
#define WORDS                                                                                      \
	"token tokens secret secrets password passwords passwd pass passphrase credential "        \
	"credentials creds cookie cookies history wallet keyring keyrings keystore auth key keys " \
	"apikey pat dsn p12 pfx jks kdbx keytab rsa dsa ecdsa ed25519 tfstate"

/* Code is about credentials more often than it holds one. */
#define CODE_ENDINGS ".py .pyc .pyi .js .mjs .cjs .ts .rb .pl .pm .go .rs .c .h .java .class .so"

enum {
	HEAD_BYTES = 16384,
	DEPTH_MAX = 16,
	RANDOM_LENGTH_MIN = 20
};

static bool is_code(const char *name)
{
	const char *const ending = strrchr(name, '.');
	return ending && text_has_word(CODE_ENDINGS, ending);
}

static bool has_telling_word(struct pool *pool, const char *lower)
{
	const struct strings words = text_words(pool, lower, "._- ");
	VECTOR_EACH(word, &words)
		if (text_has_word(WORDS, *word))
			return true;
	return false;
}

static bool is_telling_name(struct pool *pool, const char *name)
{
	const char *const lower = value_lower(pool, name);
	return text_has_word(STORES, lower) || text_starts(lower, ".env.") ||
	       (!is_code(lower) && has_telling_word(pool, lower));
}

/* The name of the home folder says nothing about what is in it. */
static const char *below_home(struct pool *pool, const char *path)
{
	const char *const home = home_dir(pool);
	return home && home[1] && path_within(path, home) ? path + strlen(home) : path;
}

bool credentials_in_name(const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct strings names = text_words(&pool, below_home(&pool, path), "/");
	VECTOR_EACH(name, &names)
		if (is_telling_name(&pool, *name) ||
		    (name > names.items && text_equal(name[-1], ".config") &&
		     text_has_word(CONFIG_STORES, value_lower(&pool, *name))))
			return true;
	return false;
}

static bool is_redacted(struct pool *pool, const char *text)
{
	return !text_equal(text, redact_text(pool, &(struct strings){ 0 }, text));
}

static bool has_private_key(const char *text)
{
	return strstr(text, "PRIVATE KEY-----") || strstr(text, "PRIVATE KEY BLOCK-----") ||
	       strstr(text, "AGE-SECRET-KEY-1") || strstr(text, "PuTTY-User-Key-File-");
}

static bool has_telling_content(const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	char *const head = pool_alloc(&pool, HEAD_BYTES + 1);
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || pread(fd, head, HEAD_BYTES, 0) < 0)
		return true;
	if (has_private_key(head))
		return true;
	const struct strings lines = text_words(&pool, is_code(path) ? "" : head, "\n");
	VECTOR_EACH(line, &lines)
		if (!strchr("#;", *value_skip_blanks(*line)) &&
		    is_redacted(&pool, text_replace(&pool, *line, " = ", "=")))
			return true;
	return false;
}

/* Whether a mode that is closed to others was chosen by the system or by another user. */
static bool is_foreign(struct pool *pool, const char *path, const struct stat *info)
{
	return path_within(path, "/etc") || info->st_uid != geteuid() ||
	       (info->st_uid == 0 && below_home(pool, path) == path);
}

/* A file may be readable by all because its folder keeps them out, as /etc/ssl/private does. */
static bool is_in_closed_folder(struct pool *pool, const char *path)
{
	struct stat info;
	while (!place_holds_home(pool, path = path_parent(pool, path)))
		if (lstat(path, &info) < 0 ||
		    (!(info.st_mode & S_IXOTH) && is_foreign(pool, path, &info)))
			return true;
	return false;
}

/* A user's own files may all be closed to others, but among settings that marks a secret. */
static bool is_closed_setting(struct pool *pool, const char *path, const struct stat *info)
{
	if (info->st_mode & S_IROTH)
		return false;
	return is_foreign(pool, path, info) ||
	       (S_ISREG(info->st_mode) && strstr(below_home(pool, path), "/."));
}

/* Copies the path of the first suspect to `pool`. It is empty if there are too many to look at. */
static const char *find_suspect(struct pool *pool, const char *path, unsigned depth, size_t *budget)
{
	AUTO_POOL struct pool scratch = { 0 };
	struct stat info;
	struct strings names = { 0 };
	if (!*budget || depth > DEPTH_MAX)
		return "";
	--*budget;
	if (lstat(path, &info) < 0 || S_ISLNK(info.st_mode))
		return NULL;
	/* A socket or a FIFO would lead to a program of the host's. */
	if (credentials_in_name(path) || is_closed_setting(&scratch, path, &info) ||
	    (S_ISREG(info.st_mode) ? has_telling_content(path)
				   : file_list_dir(&scratch, AT_FDCWD, path, &names) < 0))
		return pool_strdup(pool, path);
	const char *suspect = NULL;
	VECTOR_EACH(name, &names)
		if (!suspect)
			suspect = find_suspect(pool, path_join(&scratch, path, *name), depth + 1,
					       budget);
	return suspect;
}

const char *credentials_in_path(struct pool *pool, const char *path, size_t *budget)
{
	if (is_in_closed_folder(pool, path))
		return "it lies in a folder that is closed to others";
	const char *const suspect = find_suspect(pool, path, 0, budget);
	if (!suspect)
		return NULL;
	if (!*suspect)
		return "too much to search for credentials";
	return text_equal(suspect, path) ? "it looks like a credential"
					 : pool_printf(pool, "its %s looks like a credential",
						       suspect + strlen(path) + 1);
}

/* A long run of letters and digits, outside a path. */
static bool looks_random(struct pool *pool, const char *value)
{
	const struct strings words =
		text_words(pool, value[0] == '/' ? "" : value, " \t\r\n\"'\\;.:,-=");
	VECTOR_EACH(word, &words)
		if (strlen(*word) >= RANDOM_LENGTH_MIN && strpbrk(*word, "0123456789") &&
		    !(*word)[strspn(*word, WORD_CHARACTERS "+/")])
			return true;
	return false;
}

bool credentials_in_variable(const char *name, const char *value)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const lower = value_lower(&pool, name);
	return has_telling_word(&pool, lower) || strstr(lower, "secret") ||
	       strstr(lower, "passw") || text_ends(lower, "key") || text_starts(lower, "aws_") ||
	       is_redacted(&pool, pool_printf(&pool, "%s=%s", name, value)) ||
	       has_private_key(value) || looks_random(&pool, value) ||
	       (value[0] == '/' && credentials_in_name(value));
}
