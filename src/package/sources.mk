EXTRA_DIST += src/package/deb src/package/postinst src/package/postrm
EXTRA_PROGRAMS += completion-generate
CLEANFILES += completion-generate$(EXEEXT) completion/sbxrun completion/_sbxrun
completion_generate_SOURCES = src/package/completion.c

# They are made by running a program, which a cross build cannot do.
if !CROSS_COMPILING
bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
bashcompletion_DATA = completion/sbxrun
zshcompletion_DATA = completion/_sbxrun
endif

completion/sbxrun completion/_sbxrun: completion-generate$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		./completion-generate$(EXEEXT) $(if $(filter _%,$(@F)),zsh,bash) >$@.tmp && mv $@.tmp $@

.PHONY: deb
deb: all
	@+MAKE='$(MAKE)' $(srcdir)/src/package/deb $(PACKAGE_VERSION)
