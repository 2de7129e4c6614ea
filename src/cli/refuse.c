#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"

int command_refuse(struct pool *pool, const struct error *err)
{
	fprintf(stderr, "sbxrun: %s\n", text_escape(pool, err->text));
	return EXIT_REFUSED;
}
