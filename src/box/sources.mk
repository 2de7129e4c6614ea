libsbxrun_a_SOURCES += \
	src/box/box.c \
	src/box/box.h \
	src/box/entry.c \
	src/box/entry.h \
	src/box/errand.c \
	src/box/errand.h \
	src/box/ledger.c \
	src/box/ledger.h \
	src/box/repository.c \
	src/box/repository.h \
	src/box/repository_branch.c \
	src/box/repository_branch.h \
	src/box/repository_commit.c \
	src/box/repository_files.c \
	src/box/repository_files.h \
	src/box/repository_intake.c \
	src/box/repository_intake.h \
	src/box/repository_notes.c \
	src/box/repository_notes.h \
	src/box/repository_origin.c \
	src/box/repository_origin.h \
	src/box/repository_refs.c \
	src/box/repository_refs.h \
	src/box/repository_snapshot.c \
	src/box/repository_snapshot.h \
	src/box/repository_unsaved.c \
	src/box/script.c \
	src/box/script.h \
	src/box/ticket.h \
	src/box/unsaved.c \
	src/box/unsaved.h \
	src/box/visit.c \
	src/box/visit.h \
	src/box/warden.c \
	src/box/warden.h \
	src/box/warden_loop.c \
	src/box/warden_loop.h

nodist_libsbxrun_a_SOURCES += src/box/repository_script.c
CLEANFILES += src/box/repository_script.c
EXTRA_DIST += src/box/repository_snapshot.bash

src/box/repository_script.c: $(srcdir)/src/box/repository_snapshot.bash
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { echo 'const char snapshot_script[] ='; \
		sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $<; echo ';'; } >$@.tmp && mv $@.tmp $@
