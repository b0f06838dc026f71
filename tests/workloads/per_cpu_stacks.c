// Prints the name of each BPF program whose id is given, and whether its x86-64 code uses a per-CPU stack.
#include "case.h"

#include <bpf/bpf.h>
#include <stdint.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static char code[1 << 20];
    const char add_cpu_offset_to_r9[] = {0x65, 0x4c, 0x03, 0x0c, 0x25};
    for (int i = 1; i < argc; i++) {
        struct bpf_prog_info info = {.jited_prog_len = sizeof(code), .jited_prog_insns = (uintptr_t)code};
        CHECK(!bpf_obj_get_info_by_fd(bpf_prog_get_fd_by_id(atoi(argv[i])), &info, &(__u32){sizeof(info)}));
        CHECK(info.jited_prog_insns && info.jited_prog_len && info.jited_prog_len < sizeof(code));
        printf("%s %d\n", info.name,
               memmem(code, info.jited_prog_len, add_cpu_offset_to_r9, sizeof(add_cpu_offset_to_r9)) != NULL);
    }
}
