#!/bin/bash
# The guest's side of run.sh: runs the command, then checks that the kernel logged no fault meanwhile.
set -uo pipefail

state=$(dirname "$0")
export HEAPSTEP_IN_VM=1 HEAPSTEP_VM_OUT=/run/heapstep-out PATH=/usr/sbin:/usr/bin:/sbin:/bin

# virtme-ng's mounts keep nothing in memory, so every exec would read its libraries from the host again.
mount_cached() {
    local scratch=/run/cached/$1
    mkdir -p "$scratch"/{lower,upper,work}
    mount -t 9p -o ro,version=9p2000.L,trans=virtio,access=any,msize=512000,cache=loose "$1" "$scratch/lower"
    mount -t overlay -o "lowerdir=$scratch/lower,upperdir=$scratch/upper,workdir=$scratch/work" "$1" "$2"
}

modules=$(realpath "/lib/modules/$(uname -r)")
mount_cached usr /usr
mkdir -p /usr/lib/modules
[[ $modules == /usr/* ]] || ln -s "$modules" "/usr/lib/modules/$(uname -r)"
mount_cached checkout "$(<"$state/checkout")"

# Output goes through a shared file: a pipe would stay open for as long as any stray child.
exec >>"$state/output" 2>&1
touch "$state/started"
tainted=$(</proc/sys/kernel/tainted)
dmesg --clear
# Shown as it comes, since the kernel may not live to the end.
dmesg --follow --level=emerg,alert,crit,err,warn &

bash "$state/command"
status=$?

if dmesg | grep -E 'BUG:|WARNING:|Oops|Call [Tt]race|UBSAN|detected stall' ||
    [[ $(</proc/sys/kernel/tainted) != "$tainted" ]]; then
    echo "Linux $(uname -r): the kernel log is not clean"
    status=123
fi
echo "$status" >"$state/status"
