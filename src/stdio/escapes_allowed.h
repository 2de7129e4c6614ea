/*
 * The control codes that may reach a terminal: those that draw, those that choose how keys and the
 * mouse are reported, and the queries whose answer tells only about the terminal itself.
 */
#pragma once

#include <stdbool.h>

/* `code` follows ESC, up to and with its final byte. */
bool escapes_allow_plain(const char *code);

/* `code` follows ESC [, up to and with its final byte. */
bool escapes_allow_csi(const char *code);

/* `code` follows ESC ], without its terminator. */
bool escapes_allow_osc(const char *code);
