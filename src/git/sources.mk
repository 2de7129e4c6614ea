libsbxrun_a_SOURCES += \
	src/git/config.c \
	src/git/config.h \
	src/git/run.c \
	src/git/run.h
