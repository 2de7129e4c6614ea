/* Classic BPF as seccomp uses it: running a program, and shrinking one. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>

#include "base/pool.h"

struct bpf_program VECTOR(struct sock_filter);

/* The program's verdict on a call. An instruction that libseccomp never emits kills. */
uint32_t bpf_run(const struct sock_filter *code, size_t length, const struct seccomp_data *call);

/*
 * Appends a program that gives the same verdicts on calls of the ABI `arch` as one that looks at
 * nothing but their numbers. It searches ranges of numbers where libseccomp tests each one, and the
 * kernel's time to load a filter grows with its length.
 */
void bpf_append_ranges(struct pool *pool, struct bpf_program *out, const struct sock_filter *code,
		       size_t length, uint32_t arch);
