libsbxrun_a_SOURCES += \
	src/cli/commands.h \
	src/cli/explain.c \
	src/cli/help.c \
	src/cli/inside.c \
	src/cli/layers.c \
	src/cli/options.c \
	src/cli/options.h \
	src/cli/refuse.c \
	src/cli/run.c
