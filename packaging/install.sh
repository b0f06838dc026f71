#!/bin/bash
# Installs or removes files. An entry is SOURCE:FOLDER or SOURCE:FOLDER:NAME, with the folder below PREFIX.
set -euo pipefail

if (($# < 4)) || [[ $1 != install && $1 != uninstall ]]; then
    echo "usage: $0 install|uninstall DESTDIR PREFIX ENTRY..." >&2
    exit 2
fi
action=$1 destdir=$2 prefix=${3%/}
if [[ $3 != /* ]]; then
    echo "PREFIX must be an absolute path, not '$3'" >&2
    exit 2
fi

install_file() {
    local source=$1 target=$2 mode=644
    [[ ${target%/*} != */bin && ${target%/*} != */sbin ]] || mode=755
    if [[ $target == *.service ]]; then
        # A unit names its program by its full path.
        local text
        text=$(<"$source")
        install -D -m "$mode" /dev/stdin "$target" <<<"${text//=\/usr\/bin\/heapstep/"=$prefix/bin/heapstep"}"
    else
        install -D -m "$mode" "$source" "$target"
    fi
}

# Of the folders, only those named after us are ours to remove.
uninstall_file() {
    local folder=${1%/*}
    rm -f "$1"
    while [[ ${folder#"$destdir$prefix"} == */heapstep* ]] && rmdir "$folder" 2>/dev/null; do
        folder=${folder%/*}
    done
}

for entry in "${@:4}"; do
    IFS=: read -r source folder name <<<"$entry"
    target=$destdir$prefix/$folder/${name:-${source##*/}}
    if [[ $action == install ]]; then
        install_file "$source" "$target"
    else
        uninstall_file "$target"
    fi
done
