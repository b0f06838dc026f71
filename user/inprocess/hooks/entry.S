/* Where landings enter the stub. abi/hooks.h has the frame, which ends at the call's own return address. */
#define CALL_SIZE 96
#define CALL_NEXT 40

	.macro	save registers:vararg
	.irp	register, \registers
	push	\register
	.cfi_adjust_cfa_offset 8
	.endr
	.endm

	.macro	restore registers:vararg
	.irp	register, \registers
	pop	\register
	.cfi_adjust_cfa_offset -8
	.endr
	.endm

	/* The C code uses no vector registers, so it needs no alignment either. */
	.macro	enter name, handler
	.globl	\name
	.type	\name, @function
	.balign	32
\name:
	.cfi_startproc
	.cfi_def_cfa_offset CALL_SIZE
	save	%rax, %rcx, %rdx, %rsi, %rdi, %r8, %r9, %r10, %r11, %rbp, $0
	mov	%rsp, %rdi
	call	\handler
	add	$16, %rsp
	.cfi_adjust_cfa_offset -16
	restore	%r11, %r10, %r9, %r8, %rdi, %rsi, %rdx, %rcx, %rax
	.endm

	.text
	enter	hook_enter, calls_on_entry
	jmp	*CALL_NEXT(%rsp)
	.cfi_endproc
	.size	hook_enter, . - hook_enter

	enter	hook_leave, calls_on_return
	add	$CALL_SIZE - 8, %rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size	hook_leave, . - hook_leave

	/* A marker may be anywhere in a function, so even the flags are kept. No unwinder can go on from here. */
	.globl	hook_marker
	.type	hook_marker, @function
	.balign	32
hook_marker:
	.cfi_startproc
	.cfi_undefined %rip
	save	%rax
	lahf
	seto	%al
	save	%rax, %rcx, %rdx, %rsi, %rdi, %r8, %r9, %r10, %r11
	lea	88(%rsp), %rdi
	mov	%rbp, %rsi
	call	markers_on_hit
	restore	%r11, %r10, %r9, %r8, %rdi, %rsi, %rdx, %rcx, %rax
	add	$127, %al
	sahf
	restore	%rax
	ret
	.cfi_endproc
	.size	hook_marker, . - hook_marker

	/* It runs the program's own code, which may use vector registers and count on an aligned stack. */
	.globl	hook_errand
	.type	hook_errand, @function
	.balign	16
hook_errand:
	.cfi_startproc
	.cfi_undefined %rip
	push	%rbp
	mov	%rsp, %rbp
	sub	$512, %rsp
	and	$-16, %rsp
	fxsave	(%rsp)
	call	interpreter_run_errand
	fxrstor	(%rsp)
	leave
	ret
	.cfi_endproc
	.size	hook_errand, . - hook_errand

	/* Never run. It has a pad for each domain, for a process whose own files have none. */
	.globl	hook_spare_pads
	.type	hook_spare_pads, @function
	.balign	16
hook_spare_pads:
	.cfi_startproc
	.cfi_def_cfa_offset 176
	.rept	8
	jmp	hook_spare_pads
	.balign	16
	.endr
	ud2
	.cfi_endproc
	.size	hook_spare_pads, . - hook_spare_pads

	.section .note.GNU-stack, "", @progbits
