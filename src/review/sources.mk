libsbxrun_a_SOURCES += \
	src/review/apply.c \
	src/review/aside.c \
	src/review/bases.c \
	src/review/changes.c \
	src/review/journal.c \
	src/review/links.c \
	src/review/moves.c \
	src/review/notice.c \
	src/review/outside.c \
	src/review/patch.c \
	src/review/patch_ignored.c \
	src/review/patch_paths.c \
	src/review/patch_seen.c \
	src/review/patch_text.c \
	src/review/review.c \
	src/review/settle.c \
	src/review/stage.c \
	src/review/swap.c \
	src/review/trees.c \
	src/review/watch.c
