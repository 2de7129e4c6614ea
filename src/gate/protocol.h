/*
 * Between the supervisor and sbxrun-gate. The gate can write no file: the supervisor keeps the
 * audit log and the budget, and the gate acts only after its answer.
 */
#pragma once

#include <stdint.h>

#define GATE_PROGRAM "sbxrun-gate"

/* The gate's descriptors as it starts. The policy is in its stored form. */
enum {
	GATE_CONTROL_FD = 3,
	GATE_POLICY_FD = 4
};

enum gate_kind {
	/* From the supervisor. */
	GATE_NAMESPACE = 1, /* carries the jail's network namespace */
	GATE_ANSWER,	    /* to each of ALLOWED, DENIED, RESERVE and SETTLE */
	GATE_FLUSH,
	/* From the gate. */
	GATE_READY,
	GATE_FAILED, /* `hint` says why */
	GATE_FLUSHED,
	GATE_ALLOWED,
	GATE_DENIED,
	GATE_RESERVE,
	GATE_SETTLE,
};

enum gate_service {
	SERVICE_NET,
	SERVICE_FETCH,
	SERVICE_AI,
	SERVICE_COUNT
};

struct gate_message {
	uint32_t kind, service;
	uint32_t is_granted; /* of an answer; with the namespace: there is an audit log */
	uint32_t serves_one; /* with the namespace: only the destination `what`, or if that is empty
				the first */
	uint64_t reserved, amount; /* nanodollars; in an answer, `amount` is what is left */
	char what[320], hint[512];
};
