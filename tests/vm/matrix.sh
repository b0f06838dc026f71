#!/bin/bash
# Runs the known-answer tests on each kernel named, one guest at a time, and prints a line for each.
# A row is anything that run.sh takes, or `preempt` or `arm64`. TESTS narrows the tests, as pytest arguments.
set -euo pipefail
cd "$(dirname "$0")/../.."

build=$(realpath "${HEAPSTEP_BUILD:-build}")
# Compiling C or Python under emulation takes minutes, so the host does both first.
pytest=(env "HEAPSTEP_BUILD=$build" "PYTHONPYCACHEPREFIX=$build/pycache" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
    /usr/bin/python3 -m pytest)

# run_marked KERNEL MARKERS
run_marked() {
    local tests
    read -ra tests <<<"${TESTS:-$(grep -rlE 'mark\.vm' tests/e2e --include='test_*.py' | sort | xargs)}"
    HEAPSTEP_IN_VM=1 "${pytest[@]}" -qq --collect-only --prebuild -m "$2" "${tests[@]}"
    tests/vm/run.sh "$1" bash -c 'uname -rm; "$@"' - "${pytest[@]}" -q --durations=5 -m "$2" "${tests[@]}"
}

run_row() {
    case $1 in
    preempt) VM_APPEND=preempt=full run_marked newest 'vm or vm_only or vm_stress' ;;
    arm64) tests/vm/arm64.sh ;;
    *) run_marked "$1" 'vm or vm_only' ;;
    esac
}

results=()
for row; do
    echo "== $row"
    started=$SECONDS
    if run_row "$row"; then verdict=ok; else verdict=FAILED; fi
    results+=("$row: $verdict in $((SECONDS - started)) s")
done
printf '%s\n' "${results[@]}"
[[ ${results[*]} != *FAILED* ]]
