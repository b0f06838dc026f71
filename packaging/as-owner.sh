#!/bin/bash
# Runs a command; then, under sudo, gives what it left in FOLDER to the owner of the checkout.
set -uo pipefail

folder=${1:?usage: $0 FOLDER COMMAND...}
checkout=$(dirname "$0")/..
shift

if ((EUID == 0)) && [[ ! -O $checkout ]]; then
    trap '[[ ! -d $folder ]] || chown -hR --from=0 --reference="$checkout" "$folder"' EXIT
fi
"$@"
