libsbxrun_a_SOURCES += \
	src/sandbox/channel.c \
	src/sandbox/command.c \
	src/sandbox/descriptors.c \
	src/sandbox/exec.c \
	src/sandbox/filter.c \
	src/sandbox/ids.c \
	src/sandbox/init.c \
	src/sandbox/landlock.c \
	src/sandbox/masks.c \
	src/sandbox/monitor.c \
	src/sandbox/mounts.c \
	src/sandbox/network.c \
	src/sandbox/notify.c \
	src/sandbox/overlay.c \
	src/sandbox/privs.c \
	src/sandbox/procfs.c \
	src/sandbox/sandbox.c \
	src/sandbox/stage.c \
	src/sandbox/syscalls.c \
	src/sandbox/tree.c
