/* Keeps a running box from forging the reports and audit logs that are newer than its start. */
#pragma once

#include "box/box.h"
#include "box/protocol.h"
#include "run/hold.h"

/* Those of the reports in a call's request that the box can write. */
struct strings records_find_exposed(struct pool *pool, const struct hold *hold,
				    struct ticket_message *request);

/* Makes them read-only. Fails while any process runs in the box, which may have one open. */
int records_guard_reports(const struct box *box, struct hold *hold, const struct strings *reports,
			  struct error *err);

/* Makes the audit logs read-only that other runs have made. */
int records_guard_logs(const struct box *box, struct hold *hold, struct error *err);
