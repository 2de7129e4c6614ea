libsbxrun_a_SOURCES += \
	src/sandbox/bpf.c \
	src/sandbox/bpf_chain.c \
	src/sandbox/bpf_graph.c \
	src/sandbox/channel.c \
	src/sandbox/command.c \
	src/sandbox/filter.c \
	src/sandbox/filter_compile.c \
	src/sandbox/guards.c \
	src/sandbox/init.c \
	src/sandbox/landlock.c \
	src/sandbox/monitor.c \
	src/sandbox/mounts.c \
	src/sandbox/network.c \
	src/sandbox/notify.c \
	src/sandbox/privs.c \
	src/sandbox/procfs.c \
	src/sandbox/programs.c \
	src/sandbox/sandbox.c \
	src/sandbox/shortcut.c \
	src/sandbox/standby.c \
	src/sandbox/syscalls.c \
	src/sandbox/tree.c

nodist_libsbxrun_a_SOURCES += src/sandbox/filter_default.c
CLEANFILES += src/sandbox/filter_default.c

EXTRA_PROGRAMS += filter-generate
CLEANFILES += filter-generate$(EXEEXT)
filter_generate_SOURCES = src/sandbox/filter_generate.c src/sandbox/filter_compile.c \
	src/sandbox/bpf.c src/sandbox/bpf_chain.c src/sandbox/bpf_graph.c src/sandbox/syscalls.c \
	src/base/error.c src/base/file.c src/base/pool.c
filter_generate_LDADD = $(DEPS_LIBS)

if CROSS_COMPILING
src/sandbox/filter_default.c:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		printf '#include "sandbox/filter.h"\n\nconst struct filter filter_default;\n' >$@
else
src/sandbox/filter_default.c: filter-generate$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ./filter-generate$(EXEEXT) >$@.tmp && mv $@.tmp $@
endif
