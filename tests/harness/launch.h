/* Shared by the benchmark and stress drivers. Any failure here ends the program with a message. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* A number from the command line, from 1 to 1,000,000. */
size_t launch_parse_count(const char *text);

/* Starts a program, given by path, with /dev/null as its input. An output_fd of -1 is /dev/null. */
pid_t launch_start(char *const argv[], int output_fd);

/* The same, with one end of a socket as its input and output. Sets *fd to the other. */
pid_t launch_connected(char *const argv[], int *fd);

/* Waits for a child, or for any if pid is -1, and returns its status as a shell would give it. */
int launch_wait(pid_t pid);

/* Sorts the samples and returns the middle one. */
uint64_t launch_median(uint64_t *samples, size_t count);

/* A number below `bound`, from a sequence that depends only on the first value of *state. */
uint64_t launch_random(uint64_t *state, uint64_t bound);

/* Fills `order` with the numbers below `count`, in an order from that sequence. */
void launch_shuffle(uint64_t *state, size_t *order, size_t count);
