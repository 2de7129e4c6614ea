/* A request to a model provider, and after a form feed its reply. */
#include "fuzz.h"
#include "gate/ai/cost.h"
#include "gate/ai/document.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const paths[] = { "/v1/messages", "/chat/completions", "/completions",
					     "/embeddings", "/responses" };
	static struct price price = { "m", 1000000000, 5000000000, 100000000 };
	AUTO_POOL struct pool pool = { 0 };
	struct cost_estimate estimate;
	struct error err;
	if (!size)
		return 0;
	const size_t kind = data[0] % ARRAY_SIZE(paths);
	const struct route route = { .name = "r",
				     .api = kind ? API_OPENAI : API_ANTHROPIC,
				     .prices = { &price, 1, 1 } };
	char *reply = fuzz_bytes(&pool, data + 1, size - 1).data;
	const struct bytes request = text_bytes(strsep(&reply, "\f"));
	if (estimate_request(&pool, &route, data[0] & 0x40, "POST", paths[kind], request, &estimate,
			     &err) < 0 ||
	    !estimate.price || !reply)
		return 0;
	json_t *const sent = document_read(estimate.body, &err);
	require(sent && !document_has(sent, "store"));
	json_decref(sent);
	require(estimate.most > 0 && estimate.most < INT64_MAX);

	struct meter whole = { .estimate = &estimate }, stream = whole;
	meter_read_reply(&whole, reply, strlen(reply));
	for (size_t length; (length = meter_find_event(reply, strlen(reply))); reply += length)
		meter_read_event(&stream, reply, length);
	require(meter_cost(&whole) < INT64_MAX &&
		(stream.is_final || meter_cost(&stream) >= estimate.most));
	return 0;
}
