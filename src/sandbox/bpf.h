/* Classic BPF as seccomp uses it: running a program, and making one of two. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/pool.h"

struct bpf_program VECTOR(struct sock_filter);

/* Whether a conditional jump is taken with this value in the accumulator. */
bool bpf_jumps(const struct sock_filter *step, uint32_t value);

/* The program's verdict on a call. An instruction that none of our filters holds kills. */
uint32_t bpf_run(const struct sock_filter *code, size_t length, const struct seccomp_data *call);

/*
 * A program that gives the verdict of `first` or, where that allows the call, of `second`. It kills
 * calls of any ABI but `arch`, and those that meet what libseccomp never emits: a mask on the
 * call's number, or any step but a load, a mask, a plain jump, a test for ==, > or >=, or a
 * verdict.
 *
 * The kernel's time to load a filter grows with its length and with the steps to each call's
 * verdict. So the result finds the number by binary search, and calls with equal rules share the
 * steps.
 */
struct bpf_program bpf_chain(struct pool *pool, const struct bpf_program *first,
			     const struct bpf_program *second, uint32_t arch);
