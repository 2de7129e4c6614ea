libsbxrun_a_SOURCES += \
	src/review/aside.c \
	src/review/broker.c \
	src/review/gitdata.c \
	src/review/patch.c \
	src/review/review.c \
	src/review/shown.c \
	src/review/watch.c
