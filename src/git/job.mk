# A job's private git dir, and bringing its work to the host.
libsbxrun_a_SOURCES += \
	src/git/io.c \
	src/git/io.h \
	src/git/job.h \
	src/git/job_commit.c \
	src/git/job_copy.c \
	src/git/job_host.c \
	src/git/job_sign.c \
	src/git/job_snapshot.c \
	src/git/job_steps.h \
	src/git/job_unsaved.c

job_scripts = \
	$(srcdir)/src/git/job_advice.bash \
	$(srcdir)/src/git/job_check.bash \
	$(srcdir)/src/git/job_snapshot.bash \
	$(srcdir)/src/git/job_tips.bash

nodist_libsbxrun_a_SOURCES += src/git/job_scripts.c
CLEANFILES += src/git/job_scripts.c
EXTRA_DIST += $(job_scripts)

src/git/job_scripts.c: $(job_scripts)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && for file in $(job_scripts); do \
		echo "const char $$(basename $$file .bash)_script[] ="; \
		sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $$file; echo ';'; \
	done >$@.tmp && mv $@.tmp $@
