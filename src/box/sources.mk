libsbxrun_a_SOURCES += \
	src/box/box.c \
	src/box/box.h \
	src/box/entry.c \
	src/box/entry.h \
	src/box/errand.c \
	src/box/errand.h \
	src/box/ledger.c \
	src/box/ledger.h \
	src/box/records.c \
	src/box/records.h \
	src/box/repository.c \
	src/box/repository.h \
	src/box/repository_origin.c \
	src/box/repository_origin.h \
	src/box/reserve.c \
	src/box/reserve.h \
	src/box/script.c \
	src/box/script.h \
	src/box/ticket.h \
	src/box/unsaved.c \
	src/box/unsaved.h \
	src/box/visit.c \
	src/box/visit.h \
	src/box/warden.c \
	src/box/warden.h \
	src/box/warden_loop.c \
	src/box/warden_loop.h

include $(top_srcdir)/src/git/job.mk
