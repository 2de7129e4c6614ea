libsbxrun_a_SOURCES += \
	src/record/audit.c \
	src/record/credentials.c \
	src/record/denials.c \
	src/record/redact.c \
	src/record/report.c \
	src/record/report_file.c \
	src/record/result.c
