libsbxrun_a_SOURCES += \
	src/jail/autorun.c \
	src/jail/autorun.h \
	src/jail/bpf.c \
	src/jail/bpf.h \
	src/jail/bpf_chain.c \
	src/jail/bpf_graph.c \
	src/jail/bpf_graph.h \
	src/jail/call.c \
	src/jail/call.h \
	src/jail/cell.c \
	src/jail/cell.h \
	src/jail/cell_init.c \
	src/jail/cell_init.h \
	src/jail/cell_kind.h \
	src/jail/cell_view.c \
	src/jail/cell_view.h \
	src/jail/channel.c \
	src/jail/channel.h \
	src/jail/command.c \
	src/jail/command.h \
	src/jail/drivers.c \
	src/jail/drivers.h \
	src/jail/environment.c \
	src/jail/environment.h \
	src/jail/filter.c \
	src/jail/filter.h \
	src/jail/filter_compile.c \
	src/jail/git.c \
	src/jail/git.h \
	src/jail/gitbox.c \
	src/jail/gitbox.h \
	src/jail/grants.c \
	src/jail/grants.h \
	src/jail/guards.c \
	src/jail/host.c \
	src/jail/host.h \
	src/jail/identity.c \
	src/jail/identity.h \
	src/jail/idmap.c \
	src/jail/idmap.h \
	src/jail/init.c \
	src/jail/init.h \
	src/jail/inside.c \
	src/jail/inside.h \
	src/jail/jail.c \
	src/jail/jail.h \
	src/jail/landlock.c \
	src/jail/landlock.h \
	src/jail/late_guard.c \
	src/jail/late_guard.h \
	src/jail/layer.c \
	src/jail/layer.h \
	src/jail/layer_lease.c \
	src/jail/layout.c \
	src/jail/logs.c \
	src/jail/logs.h \
	src/jail/makeflags.c \
	src/jail/makeflags.h \
	src/jail/mounts.c \
	src/jail/mounts.h \
	src/jail/network.c \
	src/jail/network.h \
	src/jail/notify.c \
	src/jail/notify.h \
	src/jail/overlay.c \
	src/jail/overlay.h \
	src/jail/plan.c \
	src/jail/plan.h \
	src/jail/privs.c \
	src/jail/privs.h \
	src/jail/procfs.c \
	src/jail/procfs.h \
	src/jail/programs.c \
	src/jail/programs.h \
	src/jail/rename.c \
	src/jail/rename.h \
	src/jail/rename_lift.c \
	src/jail/rename_lift.h \
	src/jail/seal.c \
	src/jail/seal.h \
	src/jail/serve.c \
	src/jail/serve.h \
	src/jail/serve_monitor.c \
	src/jail/serve_roster.c \
	src/jail/serve_roster.h \
	src/jail/shortcut.c \
	src/jail/shortcut.h \
	src/jail/standby.c \
	src/jail/standby.h \
	src/jail/syscalls.c \
	src/jail/syscalls.h \
	src/jail/system.c \
	src/jail/system.h \
	src/jail/toolchains.c \
	src/jail/toolchains.h \
	src/jail/tree.c \
	src/jail/tree.h \
	src/jail/tripwire.c \
	src/jail/tripwire.h \
	src/jail/view.c \
	src/jail/view.h \
	src/jail/zones.c \
	src/jail/zones.h \
	src/jail/zones_mount.c

nodist_libsbxrun_a_SOURCES += src/jail/filter_default.c
CLEANFILES += src/jail/filter_default.c

EXTRA_PROGRAMS += filter-generate
CLEANFILES += filter-generate$(EXEEXT)
filter_generate_SOURCES = src/jail/filter_generate.c src/jail/filter_compile.c \
	src/jail/bpf.c src/jail/bpf_chain.c src/jail/bpf_graph.c src/jail/syscalls.c \
	src/base/error.c src/base/file.c src/base/pool.c
filter_generate_LDADD = $(DEPS_LIBS)

if CROSS_COMPILING
src/jail/filter_default.c:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		printf '#include "jail/filter.h"\n\nconst struct filter filter_default;\n' >$@
else
src/jail/filter_default.c: filter-generate$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ./filter-generate$(EXEEXT) >$@.tmp && mv $@.tmp $@
endif
