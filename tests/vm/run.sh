#!/bin/bash
# Runs one command as root in a guest, in the current folder, and fails if it fails or the kernel complains.
# The guest sees the host's files; what it writes is thrown away, except under $HEAPSTEP_VM_OUT.
set -euo pipefail

VIRTME_NG=virtme-ng==1.42
# The limits are only against hangs, and leave room for a host several times slower than a busy one.
BOOT_SECONDS=900
here=$(dirname "$(realpath "$0")")
checkout=$(realpath "$here/../..")

if (($# < 2)); then
    cat >&2 <<END
usage: $0 KERNEL COMMAND...
  KERNEL       5.10, 6.1, 6.12, 6.18, newest or arm64 (Debian's), a kernel image, or a build tree
  VM_APPEND    more for the kernel's command line
  VM_OUT       a folder that the guest may write to, as \$HEAPSTEP_VM_OUT
  VM_VERBOSE   if set, show the boot
  VM_TIMEOUT   seconds; 4500 by default, and 13500 for arm64
Exits with the command's status; or 123 if the kernel logged a fault, 124 after a crash or time-out, 125 if no boot.
END
    exit 2
fi

# Some virtual machines have /dev/kvm although their processor cannot run an ordinary guest.
has_kvm() {
    [[ -r /dev/kvm && -w /dev/kvm ]] || return 1
    [[ $(uname -m) != x86_64 ]] || grep -qwE 'vmx|svm' /proc/cpuinfo
}

kernel=$1
shift
root=
if [[ $kernel == arm64 ]]; then
    root=$("$here/arm64-root.sh")
    BOOT_SECONDS=2700
    kernel=$(echo "$root"/boot/vmlinuz-*)
elif [[ ! -e $kernel ]]; then
    kernel=$("$here/kernel.sh" "$kernel")
fi
PATH=$("$checkout/packaging/pip-tool.sh" "$VIRTME_NG"):$PATH:/usr/sbin:/sbin

state=$(mktemp -d)
guest=
# `timeout` passes the signal on to all that it started.
end_guest() { [[ -z $guest ]] || kill "$guest" 2>/dev/null || true; }
trap 'end_guest; rm -rf "$state"' EXIT
cp "$here/guest.sh" "$state/"
echo "$checkout" >"$state/checkout"
{ printf 'cd %q && ' "$PWD" && printf '%q ' "$@"; } >"$state/command"

options=(--run "$(realpath "$kernel")" --force-9p --cpus 2 --memory 2G --rwdir "/run/heapstep-vm=$state")
[[ -z ${VM_APPEND:-} ]] || options+=(--append "$VM_APPEND")
# The console is kept, as only it tells why a guest died.
options+=(--verbose)
[[ -n ${VM_VERBOSE:-} ]] || options+=(--append quiet)
[[ -z ${VM_OUT:-} ]] || options+=(--rwdir "/run/heapstep-out=$(realpath "$VM_OUT")")
if [[ -n $root ]]; then
    mkdir -p "$root$checkout"
    options+=(--arch arm64 --root "$root" --busybox "$root/bin/busybox" --cwd "$root")
fi
# Shared a second time, for guest.sh to mount with caching.
share=security_model=none,readonly=on,multidevs=remap
options+=("--qemu-opts=-virtfs local,path=$root/usr,mount_tag=usr,$share"
    "--qemu-opts=-virtfs local,path=$checkout,mount_tag=checkout,$share")
if [[ -n $root ]] || ! has_kvm; then
    # Page-table isolation and five-level paging are slow to emulate, and code that moves is translated again.
    options+=(--disable-kvm --append "mitigations=off no5lvl norandmaps nokaslr")
    # Libraries would then lie right under the stack, and leave no room for the landings of hooks.
    options+=(--append "sysctl.vm.legacy_va_layout=1")
    # So are clearing each allocation, the ciphers' self-tests, and drivers for what no test uses.
    unused=kvm_amd,kvm_intel,ahci,lpc_ich,i2c_i801,i6300esb,psmouse,evdev,pcspkr,button,aesni_intel
    options+=(--append "init_on_alloc=0 cryptomgr.notests modprobe.blacklist=$unused")
    # A busy host stops a guest's CPUs, which the guest would take for a broken timer or a stall of its own.
    options+=(--append "no_timer_check tsc=reliable watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120")
    if [[ -z $root ]]; then
        qemu=$("$here/qemu.sh")
        options+=(--qemu "$qemu")
        # With these two, the kernel and the C library clear and copy memory by an instruction that is emulated
        # a byte at a time.
        options+=("--qemu-opts=-cpu max,-erms,-fsrm")
    fi
fi

keep_console() {
    if [[ -n ${VM_VERBOSE:-} ]]; then tee "$state/console"; else cat >"$state/console"; fi
}

# A CPU's timer can die early in an emulated boot. The kernel reports that long before boot_and_run's deadline.
may_yet_boot() {
    ((SECONDS < deadline)) && ! grep -qs 'detected stall' "$state/console"
}

boot_and_run() {
    local deadline=$((SECONDS + BOOT_SECONDS))
    # Through a pipe, as QEMU's two outputs would overwrite each other in a file.
    timeout --kill-after=10 "${VM_TIMEOUT:-$((5 * BOOT_SECONDS))}" vng "${options[@]}" \
        --exec "bash /run/heapstep-vm/guest.sh" </dev/null > >(keep_console) 2>&1 &
    guest=$!
    touch "$state/output"
    tail --pid="$guest" -s 0.2 -n +1 -f "$state/output" &
    while [[ -d /proc/$guest && ! -s $state/status ]] && { [[ -e $state/started ]] || may_yet_boot; }; do
        sleep 1
    done
    end_guest
    wait "$guest" $! || true
    guest=
}

# Now and then a boot fails before the command starts. Only that is tried again.
for attempt in 1 2 3; do
    boot_and_run
    [[ ! -s $state/status ]] || break
    tail -n 80 "$state/console" >&2
    [[ ! -e $state/started ]] || break
    echo "The guest did not boot (attempt $attempt)." >&2
done

[[ -e $state/started ]] || exit 125
[[ -s $state/status ]] || { echo "The guest crashed or ran out of time." >&2 && exit 124; }
exit "$(<"$state/status")"
