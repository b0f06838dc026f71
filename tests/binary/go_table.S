// The smallest file with a function table as Go 1.20 writes it. It is a seed for the fuzzers.
        .text
text:
        .type   work, @function
work:   push    %rbp
        mov     %rsp, %rbp
        call    system
        pop     %rbp
        ret
        .size   work, . - work
system: cmp     192(%rbx), %rax
        mov     56(%rdx), %rsp
        call    *%rdi
        ret
to_c:   mov     56(%rsi), %rsp
        mov     %rdi, 8(%rsp)
        call    *%rax
        ret
etext:

        .section .gopclntab, "a"
header: .long   0xfffffff1
        .byte   0, 0, 1, 8
        .quad   3, 1, 0, 0, 0, 0, 0, 0
names:
work_name:      .asciz "main.work"
inlined_name:   .asciz "main.inlined"
system_name:    .asciz "runtime.systemstack"
to_c_name:      .asciz "runtime.asmcgocall"
units:  .long   0
files:  .asciz  "main.go"
// Pairs of a change of the value, from -1 and with its sign in the lowest bit, and a length.
values: .byte   0
sizes:  .byte   2, 1, 16, 9, 15, 1, 0
zeros:  .byte   2, 100, 0
lines:  .byte   22, 4, 10, 5, 9, 2, 0
calls:  .byte   0, 4, 2, 5, 1, 2, 0

        .macro  record name, sizes, flags, calls
        .long   0, \name - names, 0, 0, \sizes - values, zeros - values, lines - values, 3, 0, 10
        .byte   0, \flags, 0, 4
        .long   0, 0, \calls - values, -1, -1, -1, 0
        .endm
functions:
        .long   work - text, 1f - functions, system - text, 2f - functions, to_c - text, 3f - functions, etext - text
1:      record  work_name, sizes, 0, calls
2:      record  system_name, zeros, 2, values
3:      record  to_c_name, zeros, 2, values
data:   .long   0, inlined_name - names, 1, 10

        .macro  slice start, count
        .quad   \start, \count, \count
        .endm
        .section .noptrdata, "aw"
        .balign 8
        .quad   header
        slice   names, units-names
        slice   units, 1
        slice   files, values-files
        slice   values, functions-values
        slice   functions, data-functions
        slice   functions, 4
        .quad   0, text, etext, text, etext
        .fill   16, 8
        .quad   data
