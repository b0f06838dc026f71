/* A 32-bit program that sleeps. Its nanosleep has the number of the 64-bit sync, which waits for a disk. */
    .globl _start
_start:
    pushl $0
    pushl $1000
    movl $162, %eax
    movl %esp, %ebx
    xorl %ecx, %ecx
    int $0x80

    .section .note.GNU-stack, "", @progbits
