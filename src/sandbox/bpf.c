#include "sandbox/bpf.h"

#include <string.h>

bool bpf_jumps(const struct sock_filter *step, uint32_t value)
{
	const unsigned test = BPF_OP(step->code);
	return test == BPF_JEQ	 ? value == step->k
	       : test == BPF_JGT ? value > step->k
	       : test == BPF_JGE ? value >= step->k
				 : (value & step->k) != 0;
}

uint32_t bpf_run(const struct sock_filter *code, size_t length, const struct seccomp_data *call)
{
	uint32_t value = 0;
	for (size_t at = 0; at < length; at++) {
		const struct sock_filter *const step = &code[at];
		switch (step->code) {
		case BPF_LD | BPF_W | BPF_ABS:
			if (step->k > sizeof(*call) - sizeof(value))
				return SECCOMP_RET_KILL_PROCESS;
			memcpy(&value, (const char *)call + step->k, sizeof(value));
			break;
		case BPF_ALU | BPF_AND:
			value &= step->k;
			break;
		case BPF_JMP | BPF_JA:
			at += step->k;
			break;
		case BPF_JMP | BPF_JEQ:
		case BPF_JMP | BPF_JGT:
		case BPF_JMP | BPF_JGE:
		case BPF_JMP | BPF_JSET:
			at += bpf_jumps(step, value) ? step->jt : step->jf;
			break;
		case BPF_RET:
			return step->k;
		default:
			return SECCOMP_RET_KILL_PROCESS;
		}
	}
	return SECCOMP_RET_KILL_PROCESS;
}
