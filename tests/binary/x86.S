/* Never run: each function is one case of placement or unwinding. */
#include "expect.inc"

#define RAX 0
#define RDI 5

.macro save register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

/* As gcc writes it, without saying that the register is restored. */
.macro unsave register
    pop \register
    .cfi_adjust_cfa_offset -8
.endm

function pushes
    endbr64
    expect pushes, ENTRY_EMULATED, RDI
    rule pushes, FROM_SP, 8
    save %r12
    rule pushes, FROM_SP, 16
    save %rbp
    rule pushes, FROM_SP, 24, FP_SAVED, -24
    unsave %rbp
    rule pushes, FROM_SP, 16
    unsave %r12
.Lpushes_return:
    expect pushes, RETURN
    ret
end pushes
    rule pushes, NONE
    int3

function tests_first
    test %rdi, %rdi
    expect tests_first, ENTRY_EMULATED, RDI
    je 1f
    expect tests_first, RETURN
    rep ret
    /* The bytes of a return, inside another instruction. */
1:  mov $0xc3c3c3c3, %eax
    expect tests_first, RETURN
    ret
end tests_first

function moves_argument
    mov %rdi, %rax
    xor %edi, %edi
    expect moves_argument, ENTRY_EMULATED, RAX
    nop
    expect moves_argument, RETURN
    ret
end moves_argument

function loses_argument
    expect loses_argument, ENTRY_STEPPED, RDI
    mov %edi, %eax
    mov %sil, %dil
    nop
    expect loses_argument, RETURN
    ret
end loses_argument

function moves_stack
    expect moves_stack, ENTRY_STEPPED, RDI
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call .Lpushes
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    expect moves_stack, RETURN
    ret
end moves_stack

function stores_first
    expect stores_first, ENTRY_STEPPED, RDI
    mov %rdi, (%rsi)
    nop
    expect stores_first, RETURN
    ret
end stores_first

function starts_with_long_nop
    .byte 0x0f, 0x1f, 0x44, 0, 0
    expect starts_with_long_nop, ENTRY_STEPPED, RDI
    xor %eax, %eax
    expect starts_with_long_nop, RETURN
    ret
end starts_with_long_nop

/* To the kernel, vpor's opcode is that of a short jump. */
function starts_with_avx
    vpor %xmm0, %xmm1, %xmm2
    expect starts_with_avx, ENTRY_STEPPED, RDI
    expect starts_with_avx, RETURN
    ret
end starts_with_avx

function starts_with_lock
    expect starts_with_lock, ENTRY_REFUSED
    lock incl (%rdi)
    expect starts_with_lock, RETURN
    ret
end starts_with_lock

function has_branch_hint
    expect has_branch_hint, ENTRY_STEPPED, RDI
    test %rdi, %rdi
    .byte 0x3e
    je 1f
    expect has_branch_hint, RETURN
1:  ret
end has_branch_hint

function loops_early
    expect loops_early, ENTRY_STEPPED, RDI
    xor %eax, %eax
1:  cmp %rax, %rsi
    je 2f
    inc %rax
    jmp 1b
2:  expect loops_early, RETURN
    ret
end loops_early

function loops_to_entry
    expect loops_to_entry, ENTRY_REPEATING, RDI
    dec %rsi
    jne .Lloops_to_entry
    expect loops_to_entry, RETURN
    ret
end loops_to_entry

function loops_from_cold
    expect loops_from_cold, ENTRY_STEPPED, RDI
    xor %eax, %eax
.Lagain:
    cmp %rax, %rsi
    jne .Lloops_from_cold.cold
    expect loops_from_cold, RETURN
    ret
end loops_from_cold

begin loops_from_cold.cold
    inc %rax
    jns .Lagain
    expect loops_from_cold, RETURN
    ret
end loops_from_cold.cold

function local_thunk
    endbr64
    expect local_thunk, ENTRY_EMULATED, RDI
    expect_at .Lpushes, local_thunk, THUNK_TO
    expect_at .Lpushes_return, local_thunk, RETURN
    jmp .Lpushes
end local_thunk

function plt_thunk
    expect plt_thunk, ENTRY_EMULATED, RDI
    expect_at .Lpushes, plt_thunk, THUNK_TO
    expect_at .Lpushes_return, plt_thunk, RETURN
    jmp pushes@PLT
end plt_thunk

function slot_thunk
    expect slot_thunk, ENTRY_STEPPED, RDI
    expect_at .Lpushes, slot_thunk, THUNK_TO
    expect_at .Lpushes_return, slot_thunk, RETURN
    jmp *pushes@GOTPCREL(%rip)
end slot_thunk

function changes_then_jumps
    expect changes_then_jumps, ENTRY_STEPPED, RDI
    inc %rdi
    expect_at .Lpushes_return, changes_then_jumps, RETURN
    jmp .Lpushes
end changes_then_jumps

function leaves_file
    expect leaves_file, ENTRY_EMULATED, RDI
    expect leaves_file, TAIL_JUMP
    jmp elsewhere@PLT
end leaves_file

function may_leave
    test %rdi, %rdi
    expect may_leave, ENTRY_EMULATED, RDI
    jne .Lunknown
    expect may_leave, RETURN
    ret
end may_leave

.Lunknown:
    expect may_leave, TAIL_JUMP
    xor %eax, %eax
    ret

function calls_pointer
    expect calls_pointer, ENTRY_STEPPED, RDI
    mov (%rdi), %rax
    expect calls_pointer, TAIL_JUMP
    jmp *%rax
end calls_pointer

function switches_in_frame
    expect switches_in_frame, ENTRY_EMULATED, RDI
    save %rbx
    jmp *%rdi
    unsave %rbx
    expect switches_in_frame, RETURN
    ret
end switches_in_frame

function switches_without_frame
    expect switches_without_frame, ENTRY_STEPPED, RDI
    cmp $1, %rdi
    ja 1f
    lea .Loffsets(%rip), %rdx
    movslq (%rdx,%rdi,4), %rax
    add %rdx, %rax
    jmp *%rax
1:  expect switches_without_frame, RETURN
    ret
    .pushsection .rodata
.Loffsets:
    .long 1b - .Loffsets, 1b - .Loffsets
    .popsection
end switches_without_frame

function holds_data
    expect holds_data, ENTRY_STEPPED, RDI
    expect holds_data, EXITS_REFUSED
    mov 1f(%rip), %eax
    ret
1:  .byte 0xc3, 0xc3, 0xc3, 0xc3
end holds_data

function jumps_into_instruction
    expect jumps_into_instruction, ENTRY_EMULATED, RDI
    expect jumps_into_instruction, EXITS_REFUSED
    jmp 1f + 1
1:  mov $0xc3909090, %eax
    ret
end jumps_into_instruction

begin frame_pointer
    save %rbp
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    rule frame_pointer, FROM_FP, 16, FP_SAVED, -16
    leave
    .cfi_def_cfa %rsp, 8
    rule frame_pointer, FROM_SP, 8
    ret
end frame_pointer

begin odd_frames
    mov %rbp, -8(%rsp)
    .cfi_offset %rbp, -16
    rule odd_frames, FROM_SP, 8, FP_LOST
    mov %rbp, %r9
    .cfi_register %rbp, %r9
    rule odd_frames, FROM_SP, 8, FP_LOST
    .cfi_remember_state
    lea 8(%rsp), %r10
    .cfi_def_cfa %r10, 0
    rule odd_frames, UNSUPPORTED
    nop
    .cfi_restore_state
    .cfi_restore %rbp
    sub $0x10000000, %rsp
    .cfi_def_cfa_offset 0x10000008
    rule odd_frames, FROM_SP, 0x10000008
    nop
    .cfi_undefined %rip
    rule odd_frames, OUTERMOST
    hlt
end odd_frames

begin trampoline
    .cfi_signal_frame
    rule trampoline, SIGNAL
    syscall
end trampoline

    .globl _start
_start:
.L_start:
    mov %rsp, %rdi
    rule _start, OUTERMOST
    call .Lpushes
    jmp *%rax
    rule _start, NONE
    int3

/* The rest of this file's rules are inferred, as these functions have no call frame information. */
.macro bare name
    .globl \name
    .type \name, %function
\name:
.L\name:
.endm

bare clones
    rule clones, FROM_SP, 8
    syscall
    jne 1f
    xor %ebp, %ebp
    pop %rdi
    rule clones, OUTERMOST
    call *%r9
    hlt
    rule clones, FROM_SP, 8
1:  ret

bare allocates_on_stack
    push %rbp
    mov %rsp, %rbp
    sub $0x100, %rsp
    rule allocates_on_stack, FROM_SP, 0x110, FP_SAVED, -16
    call .Lnever_returns
    sub %rdi, %rsp
    rule allocates_on_stack, FROM_FP, 16, FP_SAVED, -16
    lea .Lsignal_return(%rip), %rax
    leave
    rule allocates_on_stack, FROM_SP, 8
    ret

.Lnever_returns:
    push %rbx
    rule never_returns, FROM_SP, 16
    call .Lclones
    nop
    /* Nothing leads here, and it must not get the rule above. */
    rule never_returns, NONE
    ret

bare unbalanced
    push %rbx
    rule unbalanced, NONE
    ret

    rule signal_return, SIGNAL
    nop
.Lsignal_return:
    mov $15, %rax
    syscall
    .fill 256, 1, 0xcc

begin fiber_maker
    .globl makecontext
    .type makecontext, %function
makecontext:
    lea .Lfiber_start(%rip), %rax
    ret
    .size makecontext, . - makecontext
end fiber_maker
    rule fiber_start, OUTERMOST
    int3
begin fiber_start
    rule fiber_start, OUTERMOST
    hlt
end fiber_start

begin markers
    usdt forms, "-4@%edi 8@-16(%rbp) -1@$255 2@6(%rax,%r9,4) 8@8+counter(%rip) 1@%ah 8f@%xmm0", counter
    nop
    usdt long_nop, ""
    .byte 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0
    usdt on_five_byte_nop, ""
    .byte 0x0f, 0x1f, 0x44, 0, 0
    usdt semaphore_in_code, "", .Lmarkers + 1
    nop
    ret
end markers

    .data
    .balign 8
    .type counter, %object
counter:
    .quad 0x1234, 0
    .size counter, 16

    finish
