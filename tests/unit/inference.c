/* What an AI route takes, and what it sends on. Bodies are written with ' for ". */
#include <check.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "gate/ai/cost.h"
#include "gate/ai/inference.h"
#include "suite.h"

#define PART(part) "'input':[{'role':'user','content':[" part "]}]"
#define ODD_JSON                                                                                  \
	"'tools':[{'name':'f','parameters':{'maximum':9223372036854776000,'x':-1e999}}],'user':'" \
	"\\ud83d \\udc1b\\u0000'"

static struct pool pool;
static struct cost_estimate estimate;
static struct error err;

static const char *as_json(const char *members)
{
	char *const text = pool_printf(&pool, "{'model':'m',%s}", members);
	for (char *mark = text; (mark = strchr(mark, '\''));)
		*mark = '"';
	return text;
}

static int post(const char *path, const char *members, bool has_budget)
{
	static struct price price = { "m", 1000000000, 5000000000, 100000000, 0 };
	static struct route route;
	route = (struct route){ .name = "r",
				.url.host.name = "a.test",
				.output_limit = 16384,
				.api = text_starts(path, "/v1/") ? API_ANTHROPIC : API_OPENAI,
				.prices = { &price, 1, 1 } };
	err = (struct error){ 0 };
	return estimate_request(&pool, &route, has_budget, "POST", path,
				text_bytes(as_json(members)), &estimate, &err);
}

static const char *const passing[] = {
	"'new_member':{'a':1},'client_metadata':{},'topK':1",
	"'background':false,'mcp_servers':[],'previous_response_id':null,'modalities':['text']",
	"'context_management':{'edits':[{'type':'clear_thinking_20251015'}]}",
	"'tools':[{'type':'shell'},{'type':'shell','environment':{'type':'local'}},{'type':'"
	"computer'}]",
	"'tools':[{'type':'computer_use_preview','environment':'linux'},{'type':'computer_20251124'"
	"}]",
	"'tools':[{'type':'namespace','tools':[{'type':'function'}]},{'type':'tool_search','"
	"execution':'client'}]",
	"'tools':[{'name':'f','input_schema':{'properties':{'Type':{},'file_id':{},'é':{}}}}]",
	"'input':[{'type':'shell_call_output','output':[{'stdout':''}]},{'type':'additional_tools',"
	"'tools':[]}]",
	"'input':[{'type':'reasoning','id':'r','encrypted_content':'x'}]",
	"'input':[{'type':'computer_call_output','output':{'type':'computer_screenshot','image_url'"
	":'data:,'}}]",
	PART("{'type':'tool_use','input':{'url':'http://"
	     "a.test','file_id':'f'}},{'type':'tool_reference'}"),
	PART("{'type':'image','source':{'type':'base64'}},{'type':'image_url','image_url':{'url':'"
	     "data:,'}}"),
	PART("{'type':'tool_addition','tool':{'type':'tool_definition','definition':{'name':'f'}}"
	     "}"),
	ODD_JSON,
};

static const char *const unmetered[] = {
	"'service_tier':'priority'",
	"'context_management':{'edits':[{'type':'compact_20260112'}]}",
	"'context_management':[{'type':'compaction'}]",
	"'multi_agent':{'enabled':true}",
	"'fallbacks':[{'model':'x'}]",
	"'modalities':['text','audio']",
	"'extra_body':{'max_tokens':9}",
	"'max_output_tokens':99999999999999999999",
	"'prompt_cache_options':{'ttl':'12h'}",
	"'reasoning':{'mode':'pro'}",
	"'input':[{'role':'user','content':[{'type':'input_audio','input_audio':{'data':''}}]}]",
};

static const char *const unsized[] = {
	PART("{'type':'document','source':{'type':'base64'}}"),
	PART("{'type':'input_file','file_data':'eA=='}"),
	PART("{'type':'new_part'}"),
};

/* Each with a part of its reason. */
static const char *const refused[][2] = {
	{ "'tools':[{'type':'web_search'}]", "run in the client" },
	{ "'tools':[{'type':'new_tool','name':'f'}]", "run in the client" },
	{ "'tools':[{'type':['mcp'],'name':'f'}]", "run in the client" },
	{ "'tools':[{'type':'function\\u0000'}]", "run in the client" },
	{ "'tools':[{'type':'bash_code_execution'}]", "run in the client" },
	{ "'tools':[{'type':'tool_search'}]", "run in the client" },
	{ "'tools':[{'google_search':{}}]", "run in the client" },
	{ "'tools':[{'type':'namespace','tools':[{'type':'mcp'}]}]", "run in the client" },
	{ "'input':[{'type':'additional_tools','tools':[{'type':'mcp'}]}]", "run in the client" },
	{ "'tools':[{'type':'shell','environment':{'type':'container_auto'}}]",
	  "local environment" },
	{ PART("{'type':'tool_addition','tool':{'definition':{'type':'web_fetch_1'}}}"),
	  "run in the client" },
	{ "'tools':{'0':{'type':'mcp'}}", "not an array" },
	{ "'models':['m:online']", "searches the web" },
	{ "'fallbacks':[{'model':'m','web_search_options':{}}]", "reach the network" },
	{ "'extra_body':{'store':true}", "keep data" },
	{ "'tools':[{'name':'x','googleSearchRetrieval':{}}]", "not known to run in the client" },
	{ "'input':[{'type':'image','image':'http://a.test/'}]", "fetch a URL" },
	{ "'input':[{'input_audio':{'data':'http://a.test/'}}]", "fetch a URL" },
	{ "'web_search_options':{}", "reach the network" },
	{ "'extra_body':{'mcp_servers':[{}]}", "reach the network" },
	{ "'extra_body':{'model':'m:online'}", "searches the web" },
	{ ODD_JSON ",'container':'c'", "reach the network" },
	{ "'previous_response_id':'r'", "provider stores" },
	{ "'prompt':{'id':'p'}", "provider stores" },
	{ "'background':true", "provider stores" },
	{ "'input':[{'id':'m'}]", "provider stores" },
	{ "'input':[{'type':'reasoning','id':'r'}]", "provider stores" },
	{ PART("{'type':'file','file':{'file_id':'f'}}"), "provider stores" },
	{ PART("{'type':'document','source':{'content':[{'source':{'url':'http://a.test'}}]}}"),
	  "fetch a URL" },
	{ PART("{'type':'input_file','file_url':'http://a.test'}"), "fetch a URL" },
	{ PART("{'type':'file','file':{'file_data':'http://a.test'}}"), "fetch a URL" },
	{ PART("{'image_url':{'url':'data:,','URL':'http://a.test'}}"), "for another" },
	{ "'Tools':[]", "for another" },
	{ "'toolſ':[]", "for another" },
	{ "'tools\\u0000':[]", "for another" },
	{ "'webSearchOptions':{}", "for another" },
	{ "'multiAgent':{'enabled':true}", "for another" },
	{ "'tools':[{'name':'f','TYPE':'mcp'}]", "for another" },
	{ "'tools':[],'tool\\u0073':[]", "duplicate" },
	{ "'x':NaN", "cannot be read" },
	{ "'x':1}{'x':2", "cannot be read" },
};

START_TEST(inference_passes_and_is_priced)
{
	for (int has_budget = 0; has_budget < 2; has_budget++) {
		ck_assert_msg(post("/responses", passing[_i], has_budget) == 0, "%s", err.text);
		ck_assert_ptr_nonnull(estimate.price);
		ck_assert_ptr_null(estimate.unsized);
	}
}
END_TEST

START_TEST(what_cannot_be_metered_passes_only_without_a_budget)
{
	ck_assert_msg(post("/responses", unmetered[_i], false) == 0, "%s", err.text);
	ck_assert_int_eq(post("/responses", unmetered[_i], true), -1);
	ck_assert_ptr_nonnull(strstr(err.text, "cannot be metered"));
}
END_TEST

START_TEST(a_part_of_unknown_size_must_be_counted_under_a_budget)
{
	ck_assert_int_eq(post("/responses", unsized[_i], true), 0);
	ck_assert_ptr_nonnull(estimate.unsized);
	ck_assert_int_eq(post("/responses", unsized[_i], false), 0);
	ck_assert_ptr_null(estimate.unsized);
	ck_assert_int_eq(post("/chat/completions", unsized[_i], true), -1);
	ck_assert_ptr_nonnull(strstr(err.text, "cannot be metered"));
}
END_TEST

START_TEST(a_compaction_never_gets_a_bound_that_the_provider_refuses)
{
	ck_assert_int_eq(post("/responses", "'input':[{'type':'compaction_trigger'}]", true), 0);
	ck_assert_ptr_nonnull(estimate.unsized);
	ck_assert_ptr_nonnull(strstr(estimate.body.data, "\"max_output_tokens\":20000"));

	static const char *const members[] = {
		"'max_output_tokens':32000,'input':[{'role':'user'},{'type':'compaction_trigger'}]",
		"'max_output_tokens':32000,'input':[{'role':'user'},{'type':'compaction'}]",
	};
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		ck_assert_int_eq(post("/responses", members[i], true), 0);
		ck_assert(estimate_lower(&pool, &estimate, estimate_with_bound(&estimate, 20000)));
		ck_assert_uint_eq(estimate.bound, 20000);
		ck_assert_int_eq(estimate_lower(&pool, &estimate, estimate.most - 1), i == 1);
	}
}
END_TEST

START_TEST(all_else_is_refused_at_every_endpoint)
{
	static const char *const paths[] = { "/responses", "/responses/compact",
					     "/chat/completions", "/v1/messages",
					     "/v1/messages/count_tokens" };
	for (size_t i = 0; i < ARRAY_SIZE(paths) * 2; i++) {
		ck_assert_int_eq(post(paths[i / 2], refused[_i][0], i % 2), -1);
		ck_assert_msg(strstr(err.text, refused[_i][1]), "%s", err.text);
	}
}
END_TEST

START_TEST(a_changed_request_keeps_the_bytes_of_its_other_members)
{
	ck_assert_int_eq(
		post("/chat/completions",
		     "'store':true, 'stream_options':{'a':'},\\''},'stream':true," ODD_JSON, true),
		0);
	ck_assert_str_eq(estimate.body.data,
			 as_json("'stream':true," ODD_JSON ",'store':false,'max_tokens':16384,"
				 "'stream_options':{'a':'},\\'','include_usage':true}"));
	ck_assert_int_eq(post("/responses", "'max_output_tokens':0", false), 0);
	ck_assert_str_eq(estimate.body.data, as_json("'max_output_tokens':0,'store':false"));
	ck_assert_int_eq(post("/v1/messages", ODD_JSON, false), 0);
	ck_assert_str_eq(estimate.body.data, as_json(ODD_JSON));
}
END_TEST

int main(void)
{
	Suite *const suite = suite_create("inference");
	TCase *const tests = tcase_create("inference");
	suite_add_tcase(suite, tests);
	tcase_add_loop_test(tests, inference_passes_and_is_priced, 0, ARRAY_SIZE(passing));
	tcase_add_loop_test(tests, what_cannot_be_metered_passes_only_without_a_budget, 0,
			    ARRAY_SIZE(unmetered));
	tcase_add_loop_test(tests, a_part_of_unknown_size_must_be_counted_under_a_budget, 0,
			    ARRAY_SIZE(unsized));
	tcase_add_test(tests, a_compaction_never_gets_a_bound_that_the_provider_refuses);
	tcase_add_loop_test(tests, all_else_is_refused_at_every_endpoint, 0, ARRAY_SIZE(refused));
	tcase_add_test(tests, a_changed_request_keeps_the_bytes_of_its_other_members);
	return suite_run(suite);
}
