if HAVE_CHECK
check_PROGRAMS += tests/unit/base tests/unit/policy
TESTS += tests/unit/base tests/unit/policy
endif

tests_unit_base_SOURCES = tests/unit/base.c tests/unit/seeded.h
tests_unit_base_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
tests_unit_base_LDADD = $(LDADD) $(CHECK_LIBS)

tests_unit_policy_SOURCES = \
	tests/unit/policy.c \
	tests/unit/policy.h \
	tests/unit/policy-keys.c \
	tests/unit/policy-options.c \
	tests/unit/policy-profiles.c \
	tests/unit/policy-ratchet.c \
	tests/unit/seeded.h
tests_unit_policy_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
tests_unit_policy_LDADD = $(LDADD) $(CHECK_LIBS)
