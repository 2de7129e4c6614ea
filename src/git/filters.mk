# Git's clean, smudge and process filters.
libsbxrun_a_SOURCES += \
	src/git/blobs.c \
	src/git/blobs.h \
	src/git/driver.c \
	src/git/driver.h \
	src/git/lfs.c \
	src/git/lfs.h
