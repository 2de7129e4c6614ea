if HAVE_CHECK
check_PROGRAMS += tests/unit/flow
TESTS += tests/unit/flow
endif

flow_programs = -DPROGRAMS='"$(srcdir)/tests/e2e/flow-programs.txt"'
tests_unit_flow_SOURCES = tests/unit/flow.c tests/unit/flow-facts.h
tests_unit_flow_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(flow_programs)
tests_unit_flow_LDADD = $(LDADD) $(CHECK_LIBS)

.PHONY: mutants
mutants: tests/unit/flow
	@$(srcdir)/tests/unit/mutants $(srcdir) tests/unit/flow-flow.o \
		'$(CC) $(AM_CPPFLAGS) -std=gnu17 -pthread' '$(tests_unit_flow_LDADD) $(LDFLAGS)'
