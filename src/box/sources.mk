libsbxrun_a_SOURCES += \
	src/box/box.c \
	src/box/client.c \
	src/box/daemon.c \
	src/box/daemon_loop.c \
	src/box/errand.c \
	src/box/ledger.c \
	src/box/records.c \
	src/box/repository.c \
	src/box/reserve.c \
	src/box/script.c \
	src/box/serve.c \
	src/box/serve_monitor.c \
	src/box/serve_roster.c \
	src/box/unsaved.c \
	src/box/visit.c
