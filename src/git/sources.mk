libsbxrun_a_SOURCES += \
	src/git/allowed.c \
	src/git/aside.c \
	src/git/blobs.c \
	src/git/cache.c \
	src/git/claim.c \
	src/git/config.c \
	src/git/disarm.c \
	src/git/display.c \
	src/git/driver.c \
	src/git/files.c \
	src/git/ignored.c \
	src/git/index.c \
	src/git/index_parse.c \
	src/git/job_commit.c \
	src/git/job_copy.c \
	src/git/job_host.c \
	src/git/job_marks.c \
	src/git/job_sign.c \
	src/git/job_unsaved.c \
	src/git/lfs.c \
	src/git/patch.c \
	src/git/run.c \
	src/git/scan_config.c \
	src/git/scan_git_dirs.c \
	src/git/scan_index.c \
	src/git/scan_reftable.c \
	src/git/scan_repos.c \
	src/git/scan_seal.c \
	src/git/scan_user.c \
	src/git/scratch.c \
	src/git/scripts.c \
	src/git/walk.c

# The scripts that run git for a box are compiled in.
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
