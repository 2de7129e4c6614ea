/* sbxrun box list and sbxrun box show. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "box/daemon.h"
#include "box/ledger.h"
#include "box/unsaved.h"
#include "cli/box_verbs.h"
#include "cli/commands.h"
#include "policy/keys.h"
#include "review/review.h"

#define CUT_OFF "an apply was cut off; sbxrun box apply finishes it"

static const char *task_mode(const struct box *box)
{
	return key_find("fs.task")->choices[box->policy.fs.task.value];
}

static const char *state_of(const struct box *box)
{
	return box_is_running(box) ? "running" : "stopped";
}

static json_t *describe(const struct box *box, const struct ledger *ledger)
{
	struct pool *const pool = box->pool;
	return json_pack("{ss ss ss ss ss ss sb s{sI sI sI sf}}", "name", box->name, "state",
			 state_of(box), "created", text_escape(pool, box->created), "dir",
			 text_escape(pool, box->policy.task_dir), "profile",
			 text_escape(pool, box->policy.profile), "task", task_mode(box),
			 "apply_cut_off", review_is_cut_off(&box->policy), "usage", "calls",
			 (json_int_t)ledger->calls, "total_time_ms",
			 (json_int_t)(ledger->time_us / 1000), "cpu_ms",
			 (json_int_t)(ledger->cpu_us / 1000), "ai_spend_usd",
			 (double)ledger->ai_spend / (double)NANODOLLARS_PER_DOLLAR);
}

#define ROW "%-20s %-10s %-7s %6s  %s\n"

static void list_one(const char *name, json_t *rows)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_BOX struct box box = BOX_NONE;
	struct ledger ledger;
	struct error err;
	const int found = box_peek(&pool, name, &box, &err);
	const bool is_sound = found > 0 && ledger_read(box.dir_fd, &ledger, &err) == 0;
	if (found == 0)
		return;
	if (rows)
		json_array_append_new(rows, is_sound ? describe(&box, &ledger)
						     : json_pack("{ss ss ss}", "name", name,
								 "state", "unusable", "error",
								 text_escape(&pool, err.text)));
	else if (is_sound)
		printf(ROW, name, state_of(&box), task_mode(&box),
		       pool_printf(&pool, "%" PRIu64, ledger.calls),
		       pool_printf(&pool, "%s%s", text_escape(&pool, box.policy.task_dir),
				   review_is_cut_off(&box.policy) ? " (" CUT_OFF ")" : ""));
	else
		printf(ROW, name, "unusable", "-", "-", text_escape(&pool, err.text));
}

int box_show_all(struct pool *pool, bool as_json, struct error *err)
{
	struct strings names;
	if (box_list(pool, &names, err) < 0)
		return -1;
	json_t *const rows = as_json ? json_array() : NULL;
	if (!as_json && names.count)
		printf(ROW, "NAME", "STATE", "TASK", "CALLS", "DIR");
	VECTOR_EACH(name, &names)
		list_one(*name, rows);
	return as_json ? command_print_json(pool, json_pack("{si so}", "version", 1, "boxes", rows))
		       : command_finish_output();
}

static void print_spent(struct pool *pool, const char *name, enum unit unit, uint64_t spent,
			struct policy_number limit)
{
	printf("%-11s %s of %s\n", name, spent ? units_format(pool, unit, spent) : "0",
	       units_format(pool, unit, limit.value));
}

int box_show_one(struct box *box, const struct options *options, struct error *err)
{
	struct pool *const pool = box->pool;
	const struct policy *const policy = &box->policy;
	struct ledger ledger;
	if (ledger_read(box->dir_fd, &ledger, err) < 0)
		return -1;
	const struct strings unsaved = unsaved_list(box);
	const char *const log = text_escape(pool, path_join(pool, box->dir, AUDIT_BOX_LOG));
	if (options->json) {
		json_t *const result = json_pack("{si}", "version", 1);
		json_t *const phrases = json_array();
		VECTOR_EACH(phrase, &unsaved)
			json_array_append_new(phrases, json_string(text_escape(pool, *phrase)));
		json_object_update_new(result, describe(box, &ledger));
		json_object_update_new(result,
				       json_pack("{so ss so}", "unsaved", phrases, "audit_log", log,
						 "policy", explain_keys(pool, policy)));
		if (policy->limits.disk_bytes.value != UNLIMITED)
			json_object_set_new(json_object_get(result, "usage"), "disk_bytes",
					    json_integer((json_int_t)ledger.disk.bytes));
		return command_print_json(pool, result);
	}
	printf("%-11s %s\n%-11s %s\n", "name", box->name, "state", state_of(box));
	printf("%-11s %s\n", "created", text_escape(pool, box->created));
	printf("%-11s %s (%s)\n", "dir", text_escape(pool, policy->task_dir), task_mode(box));
	printf("%-11s %s\n", "profile", text_escape(pool, policy->profile));
	print_spent(pool, "calls", UNIT_COUNT, ledger.calls, policy->limits.calls);
	print_spent(pool, "total-time", UNIT_MILLISECONDS, ledger.time_us / 1000,
		    policy->limits.total_time_ms);
	print_spent(pool, "cpu-time", UNIT_MILLISECONDS, ledger.cpu_us / 1000,
		    policy->limits.cpu_time_ms);
	if (policy->limits.disk_bytes.value != UNLIMITED)
		print_spent(pool, "disk", UNIT_BYTES, ledger.disk.bytes / 1024 * 1024,
			    policy->limits.disk_bytes);
	print_spent(pool, "AI spend, $", UNIT_NANODOLLARS, ledger.ai_spend, policy->ai.budget);
	printf("%-11s %s\n", "unsaved",
	       unsaved.count ? text_escape(pool, text_list(pool, &unsaved, ", ")) : "nothing");
	if (review_is_cut_off(policy))
		printf("%-11s %s\n", "apply", CUT_OFF);
	printf("%-11s %s\n", "audit log", log);
	return command_finish_output();
}
