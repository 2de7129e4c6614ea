libsbxrun_a_SOURCES += \
	src/layers/layer.c \
	src/layers/lease.c \
	src/layers/rename.c \
	src/layers/rename_lift.c
