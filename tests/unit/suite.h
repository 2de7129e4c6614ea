/* The end of each unit test program's main(). */
#pragma once

#include <check.h>

static inline int suite_run(Suite *suite)
{
	SRunner *const runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	const int failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed != 0;
}
