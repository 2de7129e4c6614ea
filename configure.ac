AC_PREREQ([2.69])
AC_INIT([sbxrun], [0.1.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([.autotools])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host], [x86_64-*linux*|aarch64-*linux*], [],
	[AC_MSG_ERROR([sbxrun needs Linux on x86-64 or aarch64])])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

dnl SBXRUN_TRY_FLAGS(VARIABLE, FLAGS): adds each flag that the toolchain takes without a warning.
AC_DEFUN([SBXRUN_TRY_FLAGS], [
	for flag in $2; do
		AC_MSG_CHECKING([whether $CC takes $flag])
		saved_CFLAGS=$CFLAGS
		CFLAGS="$CFLAGS -Werror $flag"
		AC_LINK_IFELSE([AC_LANG_PROGRAM([#include <string.h>])],
			[AC_MSG_RESULT([yes]); $1="$$1 $flag"], [AC_MSG_RESULT([no])])
		CFLAGS=$saved_CFLAGS
	done
	AC_SUBST([$1])])

WARNING_CFLAGS="-Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes"
WARNING_CFLAGS="$WARNING_CFLAGS -Wmissing-prototypes -Wwrite-strings -Wundef -Wvla"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

HARDENING_CFLAGS="-fPIE -fstack-protector-strong"
SBXRUN_TRY_FLAGS([HARDENING_CFLAGS],
	[-fstack-clash-protection -fcf-protection=full -mbranch-protection=standard])
AS_CASE(["$CPPFLAGS $CFLAGS"], [*_FORTIFY_SOURCE*|*-fsanitize*], [],
	[SBXRUN_TRY_FLAGS([HARDENING_CFLAGS], [-D_FORTIFY_SOURCE=3])])
AC_SUBST([HARDENING_LDFLAGS], ["-Wl,-z,relro,-z,now,-z,noexecstack"])
dnl Fewer pages to map and relocate at each start.
SBXRUN_TRY_FLAGS([HARDENING_LDFLAGS], [-Wl,--gc-sections -Wl,-z,pack-relative-relocs])

PKG_CHECK_MODULES([DEPS], [libseccomp >= 2.5.2 libcap libnl-3.0 inih jansson libmd], [],
	[AC_MSG_ERROR([$DEPS_PKG_ERRORS
"make quickstart" installs what the build needs, or lists it])])

PKG_CHECK_MODULES([GATE], [libevent_core >= 2.1 libevent_extra openssl >= 3.0
	libcurl >= 7.80 libseccomp libcap libnl-3.0 inih jansson], [],
	[AC_MSG_ERROR([$GATE_PKG_ERRORS
"make quickstart" installs what the build needs, or lists it])])
AC_CHECK_LIB([http_parser], [http_parser_execute], [GATE_LIBS="$GATE_LIBS -lhttp_parser"],
	[AC_MSG_ERROR([http-parser is missing (Debian: libhttp-parser-dev)])])

PKG_CHECK_MODULES([IMAGE], [libarchive >= 3.4 libcrypto zlib], [],
	[AC_MSG_ERROR([$IMAGE_PKG_ERRORS
"make quickstart" installs what the build needs, or lists it])])

dnl libsystemd is loaded at run time, and only when a scope is needed: the build takes its header.
PKG_CHECK_MODULES([SYSTEMD], [libsystemd], [],
	[AC_MSG_ERROR([the headers of libsystemd are missing (Debian: libsystemd-dev)])])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([res_query], [resolv])

PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

dnl The dynamic loader is a large share of a start, so sbxrun is static where the system has the
dnl archives. libc's name services would still load libraries: wrapping them makes a call fail to link.
AC_ARG_ENABLE([static-libs], [AS_HELP_STRING([--disable-static-libs],
	[link sbxrun dynamically, at the cost of a slower start])])
AS_CASE(["$CFLAGS"], [*-fsanitize*], [enable_static_libs=no])
AC_SUBST([LAUNCHER_LDFLAGS], [-pie])
AS_IF([test "$enable_static_libs" != no], [
	AC_MSG_CHECKING([whether sbxrun links statically])
	static=-static-pie
	for symbol in dlopen getaddrinfo getgrgid getgrnam getprotobyname getprotobynumber getpwnam getpwuid; do
		static="$static -Wl,--wrap=$symbol"
	done
	dnl libnl names these in functions that sbxrun never calls.
	for symbol in getaddrinfo getprotobyname getprotobynumber; do
		static="$static -Wl,-u,abort,--defsym=__wrap_$symbol=abort"
	done
	saved_LIBS=$LIBS
	LIBS="$DEPS_LIBS -fPIE -pthread $HARDENING_LDFLAGS $static"
	for symbol in seccomp_init cap_init nl_socket_alloc ini_parse_stream json_dumps SHA256Data; do
		LIBS="-Wl,-u,$symbol $LIBS"
	done
	AC_LINK_IFELSE([AC_LANG_PROGRAM()],
		[AC_MSG_RESULT([yes]); LAUNCHER_LDFLAGS=$static], [AC_MSG_RESULT([no])])
	LIBS=$saved_LIBS])

dnl The shell completion is written by running a program, which a cross build cannot do.
AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])

dnl GNU make reads GNUmakefile first, so it coexists with the committed Makefile.
AC_CONFIG_FILES([GNUmakefile:src/Makefile.in])
AC_OUTPUT
