libsbxrun_a_SOURCES += \
	src/review/apply.c \
	src/review/apply.h \
	src/review/bases.c \
	src/review/bases.h \
	src/review/changes.c \
	src/review/changes.h \
	src/review/hostgit.c \
	src/review/hostgit.h \
	src/review/patch.c \
	src/review/patch.h \
	src/review/review.c \
	src/review/review.h \
	src/review/trees.c \
	src/review/trees.h
