libsbxrun_a_SOURCES += \
	src/policy/autorun.c \
	src/policy/autorun.h \
	src/policy/compose.c \
	src/policy/compose.h \
	src/policy/entry.c \
	src/policy/entry.h \
	src/policy/keys.c \
	src/policy/keys.h \
	src/policy/nearest.c \
	src/policy/nearest.h \
	src/policy/net.c \
	src/policy/net.h \
	src/policy/party.c \
	src/policy/party.h \
	src/policy/place.c \
	src/policy/place.h \
	src/policy/policy.h \
	src/policy/profile.c \
	src/policy/profile.h \
	src/policy/ratchet.c \
	src/policy/ratchet.h \
	src/policy/reach.c \
	src/policy/reach.h \
	src/policy/reader.c \
	src/policy/reader.h \
	src/policy/route.c \
	src/policy/route.h \
	src/policy/shipped.h \
	src/policy/source.c \
	src/policy/source.h \
	src/policy/store.c \
	src/policy/store.h \
	src/policy/url.c \
	src/policy/url.h \
	src/policy/value.c \
	src/policy/value.h \
	src/policy/widen.c \
	src/policy/widen.h \
	src/policy/widen_flow.c \
	src/policy/widen_flow.h \
	src/policy/widen_gate.c \
	src/policy/widen_gate.h

# The shipped profiles are compiled in, and installed to be read and copied.
profilesdir = $(pkgdatadir)/profiles
dist_profiles_DATA = \
	profiles/locked.ini \
	profiles/readonly.ini \
	profiles/review.ini \
	profiles/dev.ini \
	profiles/ci.ini \
	profiles/flow.ini

nodist_libsbxrun_a_SOURCES += src/policy/shipped.c
CLEANFILES += src/policy/shipped.c
EXTRA_DIST += src/policy/embed.sh

src/policy/shipped.c: $(srcdir)/src/policy/embed.sh $(dist_profiles_DATA:%=$(srcdir)/%)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SHELL) $^ >$@.tmp && mv $@.tmp $@
