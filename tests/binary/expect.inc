/* Lets a fixture state, beside its code, what the unit tests must find there. See elf_fixture.h. */

#define ENTRY_EMULATED 1
#define ENTRY_STEPPED 2
#define ENTRY_REPEATING 3
#define ENTRY_REFUSED 4
#define RETURN 5
#define TAIL_JUMP 6
#define EXITS_REFUSED 7
#define THUNK_TO 8
#define RULE 9

#define NONE 0
#define FROM_SP 1
#define FROM_FP 2
#define SIGNAL 4
#define OUTERMOST 5
#define UNSUPPORTED 6
#define FP_SAVED 1
#define LINK_SAVED 2
#define FP_LOST 4
#define SAVED_LOW 16

    .section .rodata.expectations, "a"
    .balign 4
    .globl expectations
    .type expectations, %object
expectations:
    .text

.macro begin name
    .type \name, %function
\name:
.L\name:
    .cfi_startproc
.endm

.macro function name
    .globl \name
    begin \name
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro expect_at label, name, kind, a=0, b=0, c=0, d=0
    .pushsection .rodata.expectations, "a"
    .long .L\name - ., \label - ., \kind, \a, \b, \c, \d
    .popsection
.endm

/* Of the next instruction. For an entry, `a` is the register that holds the first argument there. */
.macro expect name, kind, a=0, b=0, c=0, d=0
.Lhere\@:
    expect_at .Lhere\@, \name, \kind, \a, \b, \c, \d
.endm

.macro rule name, kind, cfa_offset=0, flags=0, saved_offset=0
    expect \name, RULE, \kind, \cfa_offset, \flags, \saved_offset
.endm

.macro usdt name, arguments, semaphore=0
.Lprobe\@:
    .pushsection .note.stapsdt, "", %note
    .balign 4
    .long 8, .Lend\@ - .Lstart\@, 3
    .asciz "stapsdt"
.Lstart\@:
    .quad .Lprobe\@, 0, \semaphore
    .asciz "fixture", "\name", "\arguments"
.Lend\@:
    .balign 4
    .popsection
.endm

.macro finish
    .section .rodata.expectations, "a"
    .size expectations, . - expectations
.endm
