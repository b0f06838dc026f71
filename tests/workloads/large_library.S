// COUNT functions with long C++ names and long unwind entries. Each has a frame of its own size, and calls its
// argument. Function N is named x...x, then 100000 + N.
#define JOIN(a, b, c) a##b##c
#define THRICE(text) JOIN(text, text, text)
#define NAME_OF(text) JOIN(_Z816, text, )
#define LONG_NAME(text) NAME_OF(text)
#define NAME LONG_NAME(THRICE(THRICE(THRICE(xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx))))
#define NOPS_16 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0

        .macro function name, frame
        .text
        .p2align 6
        .globl \name
        .type \name, @function
\name:
1:      .cfi_startproc
        .cfi_escape NOPS_16, NOPS_16, NOPS_16, NOPS_16, NOPS_16, NOPS_16, NOPS_16, NOPS_16
        sub $\frame, %rsp
        .cfi_adjust_cfa_offset \frame
        call *%rdi
        add $\frame, %rsp
        .cfi_adjust_cfa_offset -\frame
        ret
        .cfi_endproc
        .size \name, . - \name
        .data
        .quad 1b
        .endm

        .macro numbered number, frame
        .noaltmacro
        function NAME\number\()v, \frame
        .endm

        .data
        .globl functions
functions:
        .set count, 0
        .rept COUNT
        .altmacro
        numbered %(100000 + count), %(8 + 16 * (count & 63))
        .set count, count + 1
        .endr

        .section .note.GNU-stack, "", @progbits
