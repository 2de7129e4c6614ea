/* Monotonic time for deadlines. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define CLOCK_NEVER UINT64_MAX

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now_us(void)
{
	return clock_read_ns(CLOCK_MONOTONIC) / 1000;
}

/* The CPU time that this thread has used. */
static inline uint64_t clock_thread_us(void)
{
	return clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / 1000;
}

/* The moment `delay_ms` after `from_us`; CLOCK_NEVER if that is too far to hold. */
static inline uint64_t clock_after_ms(uint64_t from_us, uint64_t delay_ms)
{
	return delay_ms >= (CLOCK_NEVER - from_us) / 1000 ? CLOCK_NEVER : from_us + delay_ms * 1000;
}

static inline uint64_t clock_earlier(uint64_t a_us, uint64_t b_us)
{
	return a_us < b_us ? a_us : b_us;
}

/* A timeout for poll() that does not end before the deadline. */
static inline int clock_poll_timeout_ms(uint64_t deadline_us)
{
	if (deadline_us == CLOCK_NEVER)
		return -1;
	const uint64_t now_us = clock_now_us();
	if (deadline_us <= now_us)
		return 0;
	const uint64_t left_ms = (deadline_us - now_us) / 1000 + 1;
	return left_ms > INT_MAX ? INT_MAX : (int)left_ms;
}
