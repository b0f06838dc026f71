#!/bin/bash
# Runs one command as root in a guest, in the current folder, and fails if it fails or the kernel complains.
# The guest sees the host's files; what it writes is thrown away, except under $HEAPSTEP_VM_OUT.
set -euo pipefail

VIRTME_NG=virtme-ng==1.42
here=$(dirname "$(realpath "$0")")
checkout=$(realpath "$here/../..")

if (($# < 2)); then
    cat >&2 <<END
usage: $0 KERNEL COMMAND...
  KERNEL       6.1, 6.12, 6.18 or newest (Debian's), a kernel image, or a build tree
  VM_APPEND    more for the kernel's command line
  VM_OUT       a folder that the guest may write to, as \$HEAPSTEP_VM_OUT
  VM_TIMEOUT   seconds, 600 by default
END
    exit 2
fi

kernel=$1
shift
[[ -e $kernel ]] || kernel=$("$here/kernel.sh" "$kernel")
PATH=$("$checkout/packaging/pip-tool.sh" "$VIRTME_NG"):$PATH:/usr/sbin:/sbin

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
cp "$here/guest.sh" "$state/"
printf '%q ' "$@" >"$state/command"

options=(--run "$(realpath "$kernel")" --force-9p --cpus 2 --memory 2G --rwdir "/run/heapstep-vm=$state")
[[ -z ${VM_APPEND:-} ]] || options+=(--append "$VM_APPEND")
[[ -z ${VM_OUT:-} ]] || options+=(--rwdir "/run/heapstep-out=$(realpath "$VM_OUT")")
if [[ -n ${VM_ARM64_ROOT:-} ]]; then
    options+=(--arch arm64 --root "$VM_ARM64_ROOT" --busybox "$VM_ARM64_ROOT/bin/busybox" --cwd "$VM_ARM64_ROOT")
else
    share=security_model=none,readonly=on,multidevs=remap
    options+=("--qemu-opts=-virtfs local,path=/usr,mount_tag=usr,$share -virtfs local,path=$checkout,mount_tag=checkout,$share")
    echo "$checkout" >"$state/checkout"
fi
if [[ ! -r /dev/kvm || ! -w /dev/kvm || -n ${VM_ARM64_ROOT:-} ]]; then
    # Page-table isolation and five-level paging are slow to emulate.
    options+=(--disable-kvm --append "mitigations=off no5lvl")
fi

# Now and then a boot fails before the command starts. Only that is tried again.
for attempt in 1 2 3; do
    # Through a pipe, as the guest's two outputs would overwrite each other in a file.
    timeout --kill-after=10 "${VM_TIMEOUT:-600}" vng "${options[@]}" --exec "bash /run/heapstep-vm/guest.sh" \
        </dev/null 2>&1 | cat || true
    [[ ! -e $state/started ]] || break
    echo "The guest did not boot (attempt $attempt)." >&2
done

[[ -e $state/started ]] || exit 125
[[ -s $state/status ]] || { echo "The guest crashed or ran out of time." >&2 && exit 1; }
exit "$(<"$state/status")"
