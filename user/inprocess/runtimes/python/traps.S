/* runtimes/python/hooks.h explains these. The kernel emulates a no-op of one byte, so its probe is the cheapest. */
#define GROUP_LIMIT 64
#define TRAP_COUNT 3

	.text
	.globl	python_traps
	.hidden	python_traps
	.type	python_traps, @function
	.balign	4
python_traps:
	.cfi_startproc
	.rept	GROUP_LIMIT * TRAP_COUNT
	nop
	ret
	int3
	int3
	.endr
	.cfi_endproc
	.size	python_traps, . - python_traps

	.section .note.GNU-stack, "", @progbits
