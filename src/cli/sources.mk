libsbxrun_a_SOURCES += \
	src/cli/box.c \
	src/cli/box_review.c \
	src/cli/box_show.c \
	src/cli/commands.c \
	src/cli/doctor.c \
	src/cli/explain.c \
	src/cli/fetch.c \
	src/cli/files.c \
	src/cli/flow.c \
	src/cli/git_filter.c \
	src/cli/guard.c \
	src/cli/help.c \
	src/cli/mcp.c \
	src/cli/options.c \
	src/cli/options_policy.c \
	src/cli/run.c \
	src/cli/selftest.c \
	src/cli/subcommands.c \
	src/cli/target.c
