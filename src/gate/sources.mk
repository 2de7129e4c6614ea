bin_PROGRAMS += sbxrun-gate
sbxrun_gate_SOURCES = src/gate/main.c
sbxrun_gate_LDADD = $(INSTRUMENTS) libgate.a libsbxrun.a $(GATE_LIBS)

noinst_LIBRARIES += libgate.a
libgate_a_SOURCES = \
	src/gate/ai.c \
	src/gate/ai_call.c \
	src/gate/confine.c \
	src/gate/decide.c \
	src/gate/dial.c \
	src/gate/document.c \
	src/gate/doors.c \
	src/gate/fetch.c \
	src/gate/gate.c \
	src/gate/hello.c \
	src/gate/inference.c \
	src/gate/lookup.c \
	src/gate/meter.c \
	src/gate/passage.c \
	src/gate/porter.c \
	src/gate/proxy.c \
	src/gate/quote.c \
	src/gate/screen.c \
	src/gate/transfer.c \
	src/gate/tunnel.c
