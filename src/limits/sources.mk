bin_PROGRAMS += sbxrun-scope
sbxrun_scope_SOURCES = src/limits/keeper.c
sbxrun_scope_LDADD = libsbxrun.a

libsbxrun_a_SOURCES += \
	src/limits/amount.h \
	src/limits/cgroup.c \
	src/limits/cgroup.h \
	src/limits/check.c \
	src/limits/disk.c \
	src/limits/disk.h \
	src/limits/disk_survey.c \
	src/limits/disk_survey.h \
	src/limits/limits.c \
	src/limits/limits.h \
	src/limits/placement.c \
	src/limits/placement.h \
	src/limits/scope.c \
	src/limits/scope.h \
	src/limits/thrash.c \
	src/limits/thrash.h \
	src/limits/usage.h \
	src/limits/watchdog.c \
	src/limits/watchdog.h \
	src/limits/watchdog_files.c \
	src/limits/watchdog_files.h \
	src/limits/watchdog_memory.c \
	src/limits/watchdog_shared.c \
	src/limits/watchdog_shared.h
