/* The parser and the checker of programs. */
#include "flow/flow.h"

#include "../unit/flow-facts.h"
#include "flow/parse.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct pool lasting;
	static struct facts facts;
	AUTO_POOL struct pool pool = { 0 };
	struct analysis analysis = { .profile = "fuzz" };
	if (!facts.policy)
		facts = make_facts(&lasting);
	if (parse_program(&pool, fuzz_bytes(&pool, data, size), &analysis.program,
			  &analysis.rejection))
		check_program(&pool, &facts, &analysis.program, &analysis.rejection);
	if (analysis.rejection.code)
		require(!strchr(
			rejection_describe(&pool, analysis.program.text, &analysis.rejection),
			'\033'));
	else
		flow_list_grants(&pool, &analysis.program);
	json_t *const verdict = flow_json(&pool, &analysis);
	require(json_object_get(verdict, "verdict"));
	json_decref(verdict);
	return 0;
}
