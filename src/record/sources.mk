libsbxrun_a_SOURCES += \
	src/record/audit.c \
	src/record/redact.c \
	src/record/report.c \
	src/record/result.c
