#!/bin/bash
# Prints the path of a small arm64 Debian, unpacking it first if need be.
# It is both the system root for cross-building and the guest's file system.
set -euo pipefail
shopt -s inherit_errexit
here=$(dirname "$0")
# shellcheck source=tests/vm/debian.sh
source "$here/debian.sh"

mapfile -t wanted < <("$here/../../packaging/setup.sh" list build | grep -e '-dev$')
wanted+=(base-files base-passwd bash dash coreutils sed grep mawk findutils util-linux mount hostname kmod udev
    iproute2 busybox-static libc-bin python3-pytest libstdc++6 libjemalloc2)

kernel=$(realpath "$(dirname "$("$here/kernel.sh" 6.12 arm64)")/..")
root=$CACHE/arm64-$(echo "$kernel ${wanted[*]}" | sha256sum | cut -c-12)

if [[ ! -e $root/ready ]]; then
    echo "Unpacking an arm64 system into $root" >&2
    debian_select bookworm arm64
    mapfile -t packages < <(debian_closure "${wanted[@]}")
    rm -rf "$root"
    debian_unpack "$root" "${packages[@]}"
    cp -al "$kernel/usr/lib/modules" "$root/usr/lib/"
    cp -al "$kernel"/boot/* "$root/boot/"

    # What the packages' own scripts would have done.
    cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
    cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
    ln -s mawk "$root/usr/bin/awk"
    printf '#!/bin/sh\nexec busybox poweroff "$@"\n' >"$root/usr/sbin/poweroff"
    chmod +x "$root/usr/sbin/poweroff"
    mkdir -p "$root"/{opt,srv}
    touch "$root/etc/fstab"
    # Under emulation the other rules take minutes.
    find "$root/usr/lib/udev/rules.d" -type f ! -name 50-udev-default.rules ! -name 80-drivers.rules -delete
    # The cross linker would follow an absolute link out of this root.
    find "$root/usr/lib/aarch64-linux-gnu" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
    touch "$root/ready"
fi
echo "$root"
