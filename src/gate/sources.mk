# For b64_ntop(). It is a part of glibc.
GATE_LIBS += -lresolv

# The supervisor needs these too.
libsbxrun_a_SOURCES += src/gate/decide.c src/gate/door.c

bin_PROGRAMS += sbxrun-gate
sbxrun_gate_SOURCES = src/gate/main.c
sbxrun_gate_LDADD = $(INSTRUMENTS) libgate.a libsbxrun.a $(GATE_LIBS)

noinst_LIBRARIES += libgate.a
libgate_a_SOURCES = \
	src/gate/ai/budget.c \
	src/gate/ai/cost.c \
	src/gate/ai/document.c \
	src/gate/ai/inference.c \
	src/gate/ai/meter.c \
	src/gate/ai/pricing.c \
	src/gate/ai/server.c \
	src/gate/anchors.c \
	src/gate/confine.c \
	src/gate/connect.c \
	src/gate/dial.c \
	src/gate/fetch/server.c \
	src/gate/gate.c \
	src/gate/lookup.c \
	src/gate/net/annex.c \
	src/gate/net/forward.c \
	src/gate/net/forward_head.c \
	src/gate/net/host_check.c \
	src/gate/net/listeners.c \
	src/gate/net/names.c \
	src/gate/net/resolver.c \
	src/gate/net/tunnel.c \
	src/gate/proxy.c \
	src/gate/service/admit.c \
	src/gate/service/authority.c \
	src/gate/service/client.c \
	src/gate/service/exchange.c \
	src/gate/service/scrub.c \
	src/gate/service/server.c \
	src/gate/service/wire.c \
	src/gate/socket_helper.c \
	src/gate/transfer.c
