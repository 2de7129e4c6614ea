#include "box/unsaved.h"

#include <inttypes.h>

#include "base/text.h"
#include "box/daemon.h"
#include "box/repository.h"
#include "review/review.h"

struct strings unsaved_list(struct box *box)
{
	struct strings phrases = { 0 };
	struct error doubt;
	uint64_t count;
	if (review_count(&box->policy, &count, &doubt) < 0)
		VECTOR_PUSH(
			box->pool, &phrases,
			pool_printf(box->pool, "changes that cannot be checked (%s)", doubt.text));
	else if (count && !repository_holds_changes(box))
		VECTOR_PUSH(box->pool, &phrases,
			    pool_printf(box->pool, "%" PRIu64 " changed path%s", count,
					count == 1 ? "" : "s"));
	if (repository_list_unsaved(box, &phrases, &doubt) < 0)
		VECTOR_PUSH(
			box->pool, &phrases,
			pool_printf(box->pool, "git work that cannot be checked (%s)", doubt.text));
	return phrases;
}

static int refuse_loss(struct box *box, struct error *err)
{
	const struct strings phrases = unsaved_list(box);
	if (!phrases.count)
		return 0;
	return error_set(
		err, 0,
		"box %s has unsaved work: %.600s; keep it with sbxrun box apply or sbxrun box "
		"commit (which leaves out ignored files, stashes and other refs), or drop it with "
		"sbxrun box rm --force",
		box->name, text_list(box->pool, &phrases, ", "));
}

int unsaved_remove_box(struct box *box, bool is_forced, struct error *err)
{
	/* It checks before the stop, so that a refused box keeps running, and again after it. */
	if (box_is_running(box) && !is_forced && refuse_loss(box, err) < 0)
		return -1;
	if (box_stop(box, err) < 0 || (!is_forced && refuse_loss(box, err) < 0) ||
	    audit_write(&box->audit, "remove", is_forced ? "forced" : NULL, true, NULL, err) < 0)
		return -1;
	review_abandon(&box->policy);
	return box_remove(box, err);
}
