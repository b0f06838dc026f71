/* Never run: each function is one case of placement or unwinding. */
#include "expect.inc"

function has_frame
    expect has_frame, ENTRY_STEPPED, 0
    rule has_frame, FROM_SP, 0
    hint #25 /* paciasp, after which the return address cannot be replaced */
    .cfi_negate_ra_state
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    rule has_frame, FROM_SP, 32, (FP_SAVED | LINK_SAVED), -32
    mov x29, sp
    .cfi_def_cfa_register x29
    rule has_frame, FROM_FP, 32, (FP_SAVED | LINK_SAVED), -32
    br x1
    ldp x29, x30, [sp], #32
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    rule has_frame, FROM_SP, 0
.Lhas_frame_return:
    expect has_frame, RETURN
    ret
end has_frame

function saves_link_only
    expect saves_link_only, ENTRY_STEPPED, 0
    str x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x30, -16
    rule saves_link_only, FROM_SP, 16, LINK_SAVED, -24
    bl .Lhas_frame
    brk #0
end saves_link_only

function tests_first
    hint #34 /* bti c */
    cmp x0, #0
    expect tests_first, ENTRY_EMULATED, 0
    b.eq 1f
    tbz x0, #3, 1f
    expect tests_first, RETURN
1:  ret
end tests_first

function moves_argument
    mov x9, x0
    mov x0, #1
    expect moves_argument, ENTRY_EMULATED, 9
    cbz x1, 1f
    expect moves_argument, RETURN
1:  ret
end moves_argument

function loses_argument
    expect loses_argument, ENTRY_STEPPED, 0
    ldr x0, [x0, #8]
    expect loses_argument, RETURN
    ret
end loses_argument

function moves_stack
    expect moves_stack, ENTRY_STEPPED, 0
    sub sp, sp, #16
    cbz x0, 1f
1:  add sp, sp, #16
    expect moves_stack, RETURN
    ret
end moves_stack

function loops_early
    expect loops_early, ENTRY_STEPPED, 0
    mov x2, #0
1:  subs x1, x1, #1
    b.ne 1b
    expect loops_early, RETURN
    ret
end loops_early

function starts_exclusive
    expect starts_exclusive, ENTRY_REFUSED
    ldxr x1, [x0]
    expect starts_exclusive, RETURN
    ret
end starts_exclusive

function authenticates
    expect authenticates, ENTRY_STEPPED, 0
    expect authenticates, EXITS_REFUSED
    hint #25
    .inst 0xd65f0bff /* retaa */
end authenticates

function plt_thunk
    expect plt_thunk, ENTRY_EMULATED, 0
    expect_at .Lhas_frame, plt_thunk, THUNK_TO
    expect_at .Lhas_frame_return, plt_thunk, RETURN
    b has_frame
end plt_thunk

function leaves_file
    expect leaves_file, ENTRY_EMULATED, 0
    expect leaves_file, TAIL_JUMP
    b elsewhere
end leaves_file

function calls_pointer
    ldr x16, [x0]
    expect calls_pointer, ENTRY_EMULATED, 0
    expect calls_pointer, TAIL_JUMP
    br x16
end calls_pointer

function switches_without_frame
    expect switches_without_frame, ENTRY_STEPPED, 0
    ldrb w1, [x0]
    adr x2, 1f
    add x1, x2, w1, sxtb #2
    br x1
1:  expect switches_without_frame, RETURN
    ret
end switches_without_frame

function holds_data
    expect holds_data, ENTRY_EMULATED, 0
    expect holds_data, EXITS_REFUSED
    ldr w0, 1f
    ret
1:  .word 0xd65f03c0
end holds_data

begin has_megabyte_frame
    sub sp, sp, #0x100, lsl #12
    .cfi_def_cfa_offset 1048576
    stp x29, x30, [sp, #16]
    .cfi_offset x29, -1048560
    .cfi_offset x30, -1048552
    rule has_megabyte_frame, FROM_SP, 1048576, (FP_SAVED | LINK_SAVED | SAVED_LOW), 16
    brk #0
end has_megabyte_frame

begin returns_through_x15
    .cfi_return_column x15
    rule returns_through_x15, UNSUPPORTED
    ret x15
end returns_through_x15

begin fiber_maker
    .globl makecontext
    .type makecontext, %function
makecontext:
    adrp x1, .Lfiber_start
    add x1, x1, :lo12:.Lfiber_start
    ret
    .size makecontext, . - makecontext
end fiber_maker
    nop
begin fiber_start
    expect_at (.Lfiber_start - 1), fiber_start, RULE, OUTERMOST
    brk #0
end fiber_start

    nop
    .globl __kernel_rt_sigreturn
__kernel_rt_sigreturn:
.Lsigreturn:
    expect_at (.Lsigreturn - 1), sigreturn, RULE, SIGNAL
    mov x8, #139
    svc #0

begin markers
    usdt forms, "-4@x3 8@[sp, 16] -1@255 2@[x1] 8@xzr 8@v0"
    nop
    ret
end markers

    finish
