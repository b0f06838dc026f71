#!/bin/bash
# Makes BUILD/heapstep_VERSION_ARCH.deb from install.sh's entries. It needs no root.
set -euo pipefail
umask 022

(($# >= 3)) || { echo "usage: $0 BUILD VERSION ENTRY..." >&2 && exit 2; }
build=$(realpath "$1") version=$2 architecture=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/heapstep

"$(dirname "$0")/install.sh" install "$root" /usr "${@:3}"
cd "$work"
programs=("$root"/usr/bin/* "$root"/usr/lib/heapstep/*.so)
# Symbols stay: `selftest` probes its own functions, and stacks pass through the preload library.
strip --strip-debug "${programs[@]}"
find "$root/usr/share" -path '*/man/*' -type f -exec gzip -9n {} +

# dpkg-shlibdeps works only inside a source package.
mkdir "$root/DEBIAN"
printf 'Source: heapstep\n\nPackage: heapstep\nArchitecture: any\n' >debian/control
depends=$(dpkg-shlibdeps -O --warnings=0 "${programs[@]}")

cat >"$root/DEBIAN/control" <<CONTROL
Package: heapstep
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The heapstep project}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${depends#shlibs:Depends=}
Suggests: libdebuginfod1
Section: devel
Priority: optional
Description: eBPF allocation and scheduler tracer
 For each step of a program's work, heapstep tells how long it took, what it
 waited for and what it allocated. It needs Linux 6.1 or later, with BTF.
CONTROL
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

package=$build/heapstep_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$package" >/dev/null
echo "  DEB     $package"
