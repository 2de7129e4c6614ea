libsbxrun_a_SOURCES += \
	src/flow/builtins.c \
	src/flow/builtins_read.c \
	src/flow/check.c \
	src/flow/check.h \
	src/flow/check_command.c \
	src/flow/check_redirection.c \
	src/flow/check_sink.c \
	src/flow/check_word.c \
	src/flow/checker.h \
	src/flow/conduit.c \
	src/flow/conduit.h \
	src/flow/execute.c \
	src/flow/execute_simple.c \
	src/flow/expand.c \
	src/flow/flow.c \
	src/flow/flow.h \
	src/flow/interpret.c \
	src/flow/keeper.c \
	src/flow/label.h \
	src/flow/needs.c \
	src/flow/needs.h \
	src/flow/parse.c \
	src/flow/parse.h \
	src/flow/parse_simple.c \
	src/flow/parse_word.c \
	src/flow/parser.h \
	src/flow/process.c \
	src/flow/redirect.c \
	src/flow/rejection.c \
	src/flow/rejection.h \
	src/flow/scan.c \
	src/flow/shell.h \
	src/flow/state.c \
	src/flow/state.h \
	src/flow/syntax.h \
	src/flow/variables.c \
	src/flow/wiretap.c \
	src/flow/wiretap.h

EXTRA_DIST += src/flow/.clang-tidy
