/* Linked into the programs of "make sanitize", whose processes often have no environment. */

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are given. */
const char *__asan_default_options(void);

/* Memory that lasts as long as the process is never freed; the fuzzers look for other leaks. */
const char *__asan_default_options(void)
{
	return "detect_leaks=0:abort_on_error=1:handle_segv=0:use_sigaltstack=0:quarantine_size_mb="
	       "4";
}
/* NOLINTEND(bugprone-reserved-identifier) */
