bin_PROGRAMS += sbxrun-gate
sbxrun_gate_SOURCES = src/gate/main.c
sbxrun_gate_LDADD = $(INSTRUMENTS) libgate.a libsbxrun.a $(GATE_LIBS)

noinst_LIBRARIES += libgate.a
libgate_a_SOURCES = \
	src/gate/ai.c \
	src/gate/ai.h \
	src/gate/ai_call.c \
	src/gate/ai_call.h \
	src/gate/confine.c \
	src/gate/confine.h \
	src/gate/decide.c \
	src/gate/decide.h \
	src/gate/dial.c \
	src/gate/dial.h \
	src/gate/document.c \
	src/gate/document.h \
	src/gate/doors.c \
	src/gate/doors.h \
	src/gate/fetch.c \
	src/gate/fetch.h \
	src/gate/frames.h \
	src/gate/gate.c \
	src/gate/gate.h \
	src/gate/hello.c \
	src/gate/hello.h \
	src/gate/inference.c \
	src/gate/inference.h \
	src/gate/lookup.c \
	src/gate/lookup.h \
	src/gate/meter.c \
	src/gate/meter.h \
	src/gate/passage.c \
	src/gate/passage.h \
	src/gate/porter.c \
	src/gate/porter.h \
	src/gate/proxy.c \
	src/gate/proxy.h \
	src/gate/quote.c \
	src/gate/quote.h \
	src/gate/screen.c \
	src/gate/screen.h \
	src/gate/transfer.c \
	src/gate/transfer.h \
	src/gate/tunnel.c \
	src/gate/tunnel.h \
	src/gate/wire.h
