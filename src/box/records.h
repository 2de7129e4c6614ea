/* Keeps a running box from forging the reports and audit logs that are newer than its start. */
#pragma once

#include "box/box.h"
#include "box/protocol.h"
#include "run/jail.h"

/* Those of the reports in a call's request that the box can write. */
struct strings records_find_exposed(struct pool *pool, const struct jail *jail,
				    struct protocol_message *request);

/* Makes them read-only. Fails while any process runs in the box, which may have one open. */
int records_guard_reports(const struct box *box, struct jail *jail, const struct strings *reports,
			  struct error *err);

/* Makes the audit logs read-only that other runs have made. */
int records_guard_logs(const struct box *box, struct jail *jail, struct error *err);
