#!/bin/bash
# Unpacks Debian 13's bpftrace and libbpf-tools, with their libraries, into the cache, and prints where.
# Debian 12's are too old, and lack memleak. The system's own apt state is left alone.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/heapstep
root=$cache/peers-trixie
if [[ ! -d $root ]]; then
    mkdir -p "$cache"
    work=$(mktemp -d "$cache/peers.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work"/{lists/partial,archives/partial,parts,root}
    touch "$work/status"
    # shellcheck disable=SC2016
    archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk '$2 ~ /^(bookworm|trixie|stable)$/ && !found++ { print $1 }')
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive trixie main" >"$work/sources.list"
    apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work"
        -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts")
    "${apt[@]}" update >&2
    # tracers.py relies on how these versions scope their probes, and on the size of memleak's stack.
    "${apt[@]}" install --download-only --no-install-recommends 'bpftrace=0.23.2-*' 'libbpf-tools=0.31.0*' >&2
    for package in "$work"/archives/*.deb; do
        dpkg -x "$package" "$work/root"
    done
    mv "$work/root" "$root"
fi
echo "$root"
