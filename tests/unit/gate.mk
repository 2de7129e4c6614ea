if HAVE_CHECK
check_PROGRAMS += tests/unit/gate
TESTS += tests/unit/gate
endif

tests_unit_gate_SOURCES = tests/unit/gate.c
tests_unit_gate_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
tests_unit_gate_LDADD = libgate.a $(LDADD) $(GATE_LIBS) $(CHECK_LIBS)
