/*
 * What a borrowed thread runs. heapstep copies it into the unused end of a page of the target's code, sets the
 * thread's registers once, and lets go. From then on the thread needs nobody to find its way back.
 *
 * The registers that it changes are on the stack, below its red zone. Besides those it starts with:
 *
 *   rbx  struct hook_mailbox, of abi/hooks.h
 *   r12  the number of this loan
 *   r13  how many more times it may pause for an order
 */
#include <sys/syscall.h>

#define REACHED 0
#define ORDERED 8
#define PAUSE 16
#define ERRAND 32
#define CALLS 40
#define RED_ZONE 128
#define LATEST_FD 0x7fffffff

	.text
	.globl	hook_bootstrap, hook_bootstrap_mapped, hook_bootstrap_end
	/* The registers are those of the mmap that makes room for the stub, and for the mailbox in it. */
hook_bootstrap:
	syscall
	cmp	%rax, %rdi
	jne	.Lleave
hook_bootstrap_mapped:
	movl	$30000, PAUSE + 8(%rbx)
.Lnext_stage:
	mov	%r12, REACHED(%rbx)
	inc	%r12
.Lwait:
	mov	ORDERED(%rbx), %rax
	sub	%r12, %rax
	cmp	$1, %rax
	jbe	.Lobey
	dec	%r13
	js	.Lover
	mov	$SYS_nanosleep, %eax
	lea	PAUSE(%rbx), %rdi
	xor	%esi, %esi
	syscall
	jmp	.Lwait
.Lobey:
	testb	$1, ORDERED(%rbx)
	jz	.Lerrand
	lea	CALLS(%rbx), %r14
.Lcall:
	mov	(%r14), %rax
	test	%rax, %rax
	js	.Lnext_stage
	mov	8(%r14), %rdi
	mov	16(%r14), %rsi
	mov	24(%r14), %rdx
	mov	32(%r14), %r10
	mov	40(%r14), %r8
	mov	48(%r14), %r9
	cmp	$LATEST_FD, %rdi
	cmove	%r15, %rdi
	cmp	$LATEST_FD, %r8
	cmove	%r15, %r8
	syscall
	mov	%rax, 56(%r14)
	cmpl	$SYS_memfd_create, (%r14)
	cmove	%rax, %r15
	add	$64, %r14
	jmp	.Lcall
.Lerrand:
	mov	ERRAND(%rbx), %rax
	test	%rax, %rax
	jz	.Lover
	movq	$0, ERRAND(%rbx)
	call	*%rax
.Lover:
	and	$~3, %r12
	or	$2, %r12
	mov	%r12, REACHED(%rbx)
.Lleave:
	.irp	register, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	pop	%\register
	.endr
	popf
	ret	$RED_ZONE
hook_bootstrap_end:

	.section .note.GNU-stack, "", @progbits
