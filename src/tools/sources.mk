libsbxrun_a_SOURCES += \
	src/tools/files.c \
	src/tools/files_view.c \
	src/tools/files_write.c \
	src/tools/guard.c \
	src/tools/mcp.c \
	src/tools/mcp_message.c \
	src/tools/mcp_tools.c
