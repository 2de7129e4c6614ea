/* Single texts from a jail: a URL to fetch, a name to look up, a path, and what is shown or logged.
 */
#include <jansson.h>

#include "base/path.h"
#include "fuzz.h"
#include "gate/decide.h"
#include "record/redact.h"

static void read_url(struct pool *pool, const char *text)
{
	struct url url, again, prefix;
	struct error err;
	if (url_parse(pool, text, URL_REQUEST, &url, &err) < 0)
		return;
	const char *const spelled = url_format(pool, &url);
	require(url_parse(pool, spelled, URL_REQUEST, &again, &err) == 0 &&
		text_equal(url_format(pool, &again), spelled));
	require(url_parse(pool, "https://a.test/v1", URL_PREFIX, &prefix, &err) == 0);
	require(url_within(&url, &prefix) ==
		text_starts(pool_printf(pool, "%s/", spelled), "https://a.test/v1/"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct net_host host = { "a.test", true, 0 };
	const struct rules rules = { .net.allow = { &host, 1, 1 } };
	const char *secret = "KEY=hunter22";
	AUTO_POOL struct pool pool = { 0 };
	const char *const text = fuzz_bytes(&pool, data, size).data;
	read_url(&pool, text);
	const struct decision decision = decide(
		&pool, &rules,
		&(struct question){ .purpose = PURPOSE_TCP, .name = text, .port = 443 }, NULL);
	require(decision.action == ACTION_DENY || text_ends(decision.lookup, ".a.test"));

	json_t *const shown = json_string(text_escape(&pool, text));
	require(shown && !strpbrk(json_string_value(shown), "\n\r\033"));
	json_decref(shown);
	require(!strstr(redact_text(&pool, &(struct strings){ &secret, 1, 1 }, text), "hunter22"));
	const char *const normal = path_normalize(&pool, text);
	require(text_equal(path_normalize(&pool, normal), normal) && !strstr(normal, "/../"));
	return 0;
}
