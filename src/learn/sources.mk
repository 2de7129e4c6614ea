libsbxrun_a_SOURCES += \
	src/learn/credentials.c \
	src/learn/draft.c \
	src/learn/learn.c \
	src/learn/notes.c \
	src/learn/paths.c \
	src/learn/variables.c \
	src/learn/watch.c
