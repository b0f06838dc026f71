#!/bin/bash
# Prints the bin folder of a cached virtual environment that holds NAME==VERSION, making it first if need be.
set -euo pipefail

requirement=${1:?usage: $0 NAME==VERSION}
folder=${XDG_CACHE_HOME:-$HOME/.cache}/heapstep/${requirement/==/-}

mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
if [[ ! -e $folder/ready ]]; then
    echo "Installing $requirement in $folder" >&2
    /usr/bin/python3 -m venv --clear "$folder" >&2
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$requirement" >&2
    touch "$folder/ready"
fi
echo "$folder/bin"
