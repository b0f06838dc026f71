#!/bin/bash
# Unpacks Debian 13's bpftrace and libbpf-tools, with their libraries, into the cache, and prints where.
# Debian 12's are too old, and lack memleak.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=tests/vm/debian.sh
source "$(dirname "$0")/../vm/debian.sh"

root=$CACHE/peers-trixie
if [[ ! -d $root ]]; then
    debian_select trixie "$(dpkg --print-architecture)"
    # tracers.py relies on how these versions scope their probes, and on the size of memleak's stack.
    pinned=('bpftrace=0.23.2-*' 'libbpf-tools=0.31.0*')
    closure=$(debian_closure "${pinned[@]}" | grep -vxE 'bpftrace|libbpf-tools')
    mapfile -t libraries <<<"$closure"
    rm -rf "$root.partial"
    debian_unpack "$root.partial" "${pinned[@]}" "${libraries[@]}"
    mv "$root.partial" "$root"
fi
echo "$root"
