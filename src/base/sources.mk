libsbxrun_a_SOURCES += \
	src/base/account.c \
	src/base/account.h \
	src/base/cleanup.h \
	src/base/clock.h \
	src/base/error.c \
	src/base/error.h \
	src/base/file.c \
	src/base/file.h \
	src/base/home.c \
	src/base/home.h \
	src/base/packet.c \
	src/base/packet.h \
	src/base/path.c \
	src/base/path.h \
	src/base/pool.c \
	src/base/pool.h \
	src/base/process.c \
	src/base/process.h \
	src/base/remove.c \
	src/base/remove.h \
	src/base/text.c \
	src/base/text.h \
	src/base/trace.c \
	src/base/trace.h \
	src/base/units.c \
	src/base/units.h
