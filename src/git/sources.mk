libsbxrun_a_SOURCES += \
	src/git/allowed.c \
	src/git/allowed.h \
	src/git/aside.c \
	src/git/aside.h \
	src/git/aside_settings.c \
	src/git/cache.c \
	src/git/cache.h \
	src/git/config.c \
	src/git/config.h \
	src/git/disarm.c \
	src/git/disarm.h \
	src/git/facts.c \
	src/git/facts.h \
	src/git/index.c \
	src/git/index.h \
	src/git/index_parse.c \
	src/git/read.c \
	src/git/read.h \
	src/git/run.c \
	src/git/run.h \
	src/git/walk.c \
	src/git/walk.h
