libsbxrun_a_SOURCES += \
	src/tools/files.c \
	src/tools/guard.c \
	src/tools/mcp.c \
	src/tools/mcp_message.c \
	src/tools/utf16.c
