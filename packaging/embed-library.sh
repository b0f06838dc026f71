#!/bin/bash
# Prints assembly that holds a shared library's memory image, so that a static program can link it. The
# linker then does the loader's relocations. The image is read-only and its constructors never run, so this
# suits only a library without state, such as Zydis.
set -euo pipefail
export LC_ALL=C

library=$(realpath "${1:?usage: $0 LIBRARY.so}")

# "ADDRESS EXPRESSION" for each word that the loader would fill in, in order.
relocations() {
    local address type value name addend
    while read -r address _ type value name _ addend; do
        case $type in
        R_*_RELATIVE) echo "$address .Limage + 0x$value" ;;
        R_*_64 | R_*_ABS64 | R_*_GLOB_DAT | R_*_JUMP_SLOT)
            case $name in
            _ITM_* | __gmon_start__) echo "$address 0" ;;
            *) echo "$address ${name%%@*} + 0x$addend" ;;
            esac
            ;;
        R_*) echo "$library has a relocation of type $type, which cannot be embedded" >&2 && return 1 ;;
        esac
    done < <(readelf --relocs --wide "$library") | sort
}

# The file's bytes for the addresses from $1 up to $2 of the current segment.
copy() {
    (($1 == $2)) || echo ".incbin \"$library\", $((offset + $1 - start)), $(($2 - $1))"
}

if [[ $(readelf --dynamic "$library") == *"(RELR)"* ]]; then
    echo "$library has packed relocations, which cannot be embedded; install a static build of it" >&2
    exit 1
fi
words=$(relocations)

printf '.section .text.embedded, "ax"\n.balign 4096\n.Limage:\n'
while read -r type offset start _ size memory_size _; do
    [[ $type == LOAD ]] || continue
    echo ".org $start"
    next=$((start))
    while read -r address expression; do
        ((0x$address >= start && 0x$address < start + size)) || continue
        copy "$next" $((0x$address))
        echo ".quad $expression"
        next=$((0x$address + 8))
    done <<<"$words"
    copy "$next" $((start + size))
    echo ".org $((start + memory_size))"
done < <(readelf --segments --wide "$library")

readelf --dyn-syms --wide "$library" | awk '$5 == "GLOBAL" && $7 ~ /^[0-9]+$/ {
    printf ".globl %s\n.set %s, .Limage + 0x%s\n", $8, $8, $2
}'
