libsbxrun_a_SOURCES += \
	src/run/capture.c \
	src/run/filter_broker.c \
	src/run/filter_jail.c \
	src/run/gate_broker.c \
	src/run/gate_client.c \
	src/run/hints.c \
	src/run/hints_git.c \
	src/run/hold.c \
	src/run/late_guard.c \
	src/run/lone.c \
	src/run/loop.c \
	src/run/nested.c \
	src/run/session.c \
	src/run/supervisor.c \
	src/run/sweep.c \
	src/run/watch.c
