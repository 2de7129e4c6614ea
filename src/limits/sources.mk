bin_PROGRAMS += sbxrun-scope
sbxrun_scope_SOURCES = src/limits/scope_holder.c
sbxrun_scope_LDADD = libsbxrun.a

libsbxrun_a_SOURCES += \
	src/limits/cgroup.c \
	src/limits/disk.c \
	src/limits/disk_survey.c \
	src/limits/limits.c \
	src/limits/scope.c \
	src/limits/scope_share.c \
	src/limits/thrash.c \
	src/limits/watchdog.c \
	src/limits/watchdog_memory.c
