libsbxrun_a_SOURCES += \
	src/plan/autorun.c \
	src/plan/cache.c \
	src/plan/cache_store.c \
	src/plan/environment.c \
	src/plan/etc.c \
	src/plan/etc_copy.c \
	src/plan/etc_store.c \
	src/plan/git.c \
	src/plan/git_filters.c \
	src/plan/grants.c \
	src/plan/host.c \
	src/plan/identity.c \
	src/plan/inside.c \
	src/plan/logs.c \
	src/plan/machine.c \
	src/plan/nested.c \
	src/plan/overlay.c \
	src/plan/packaged.c \
	src/plan/plan.c \
	src/plan/run_dir.c \
	src/plan/seal.c \
	src/plan/settings.c \
	src/plan/system.c \
	src/plan/toolchains.c \
	src/plan/view.c \
	src/plan/zones.c
