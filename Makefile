# Forwards to the Autotools build in build/.
BUILD ?= build

all: $(BUILD)/GNUmakefile
	$(MAKE) -C $(BUILD) all

configure: configure.ac
	autoreconf --install

$(BUILD)/GNUmakefile: | configure
	mkdir -p $(BUILD) && cd $(BUILD) && $(CURDIR)/configure
