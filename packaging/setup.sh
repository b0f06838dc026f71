#!/bin/bash
# Checks for, or installs, the Debian packages listed in packaging/packages/GROUP*.txt.
set -euo pipefail
cd "$(dirname "$0")/.."

usage() {
    echo "usage: $0 check|install|list GROUP...   (groups: build test lint vm vmall interop bench)" >&2
    exit 2
}

listed() {
    local group files=()
    shopt -s nullglob
    for group; do
        files+=(packaging/packages/"$group".tx[t] packaging/packages/"$group"-*.txt)
    done
    sed -e 's/ *#.*//' -e '/^$/d' "${files[@]}" </dev/null | sort -u
}

missing() {
    local wanted
    mapfile -t wanted < <(listed "$@")
    ((${#wanted[@]})) || return 0
    comm -23 <(printf '%s\n' "${wanted[@]}") \
        <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null |
            sed -n 's/^installed //p' | sort -u)
}

# Other distributions name their packages differently, so there the compiler says what is missing.
has_debian_packages() {
    grep -qx 'ID=debian' /etc/os-release 2>/dev/null
}

check() {
    local packages
    has_debian_packages || return 0
    mapfile -t packages < <(missing "$@")
    ((${#packages[@]})) || return 0
    echo "Missing packages: ${packages[*]}" >&2
    echo "Install them with: sudo packaging/setup.sh install $*" >&2
    exit 1
}

install() {
    local packages apt=(apt-get -qq -o DPkg::Lock::Timeout=600 -o Acquire::Retries=3 -o Dpkg::Use-Pty=0)
    if ! has_debian_packages; then
        echo "This is not Debian, so nothing is installed. Needed: $(listed "$@" | xargs)" >&2
        return 0
    fi
    ((EUID == 0)) || { check "$@" && return; }
    mapfile -t packages < <(missing "$@")
    ((${#packages[@]})) || return 0
    echo "Installing: ${packages[*]}"
    # An unrelated source that fails to update should not stop us; a needed one fails the next line.
    "${apt[@]}" update || true
    DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "${packages[@]}" </dev/null >/dev/null
}

(($# >= 2)) || usage
case $1 in
check) check "${@:2}" ;;
install) install "${@:2}" ;;
list) listed "${@:2}" ;;
*) usage ;;
esac
