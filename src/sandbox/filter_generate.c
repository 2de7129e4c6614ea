/* Run by the build: prints the default seccomp filter as C, so that no start has to compile it. */
#include <stdio.h>

#include "sandbox/filter.h"

int main(void)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct policy_list none = { 0 };
	struct filter filter;
	struct error err;
	if (filter_compile(&pool, &none, &none, &filter, &err) < 0) {
		fprintf(stderr, "%s\n", err.text);
		return 1;
	}

	puts("#include \"sandbox/filter.h\"\n\nstatic const struct sock_filter code[] = {");
	for (size_t i = 0; i < filter.length; i++)
		printf("\t{ %#x, %u, %u, %#x },\n", filter.code[i].code, filter.code[i].jt,
		       filter.code[i].jf, filter.code[i].k);
	printf("};\n\nconst struct filter filter_default = { code, %zu };\n", filter.length);
	return fflush(stdout) == 0 && !ferror(stdout) ? 0 : 1;
}
