#!/bin/bash
# Prints the path of a QEMU that can emulate two x86-64 CPUs while the kernel patches its own code.
# Debian 12's, 7.2, may run a breakpoint that has been removed, which panics the guest. Debian 13's is fetched instead.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=tests/vm/debian.sh
source "$(dirname "$0")/debian.sh"

OLDEST_TRUSTED=10
major=$(qemu-system-x86_64 --version | sed -n 's/^QEMU emulator version \([0-9]*\).*/\1/p')
if ((major >= OLDEST_TRUSTED)); then
    command -v qemu-system-x86_64
    exit
fi

root=$CACHE/qemu-trixie
mkdir -p "$CACHE"
exec 9>"$root.lock"
flock 9
if [[ ! -e $root/qemu ]]; then
    echo "Unpacking Debian 13's QEMU into $root" >&2
    debian_select trixie amd64
    mapfile -t packages < <(debian_closure qemu-system-x86)
    rm -rf "$root"
    debian_unpack "$root" "${packages[@]}"
    install /dev/stdin "$root/qemu" <<'END'
#!/bin/sh
usr=$(dirname "$0")/usr
lib=$usr/lib/x86_64-linux-gnu
QEMU_MODULE_DIR=$lib/qemu exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" \
    "$usr/bin/qemu-system-x86_64" -L "$usr/share/qemu" -L "$usr/share/seabios" "$@"
END
fi
echo "$root/qemu"
