# shellcheck shell=bash
# Fetches packages of any Debian suite and architecture into the cache, leaving the system's apt alone.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/heapstep

# The address from which this system gets the suite $1.
archive_of() {
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk -v suite="$1" '$1 == suite && !found++ { print $2 }'
}

sources_for() {
    local own main security options="[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    own=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    main=${DEBIAN_ARCHIVE:-$(archive_of "$own")}
    security=${DEBIAN_SECURITY_ARCHIVE:-$(archive_of "$own-security")}
    : "${main:?apt knows no Debian archive here; set DEBIAN_ARCHIVE to a mirror}"
    echo "deb $options $main $1 main"
    [[ $1 == *-backports ]] || echo "deb $options ${security:-${main%/}-security} $1-security main"
}

# debian_select SUITE ARCH points apt-get and apt-cache, in this shell, at lists at most a day old.
debian_select() {
    local folder=$CACHE/apt/$1-$2
    mkdir -p "$folder"/{lists/partial,cache/archives/partial,none}
    touch "$folder/status"
    sources_for "$1" >"$folder/sources.list"
    cat >"$folder/apt.conf" <<END
Dir::State::Lists "$folder/lists";
Dir::State::Status "$folder/status";
Dir::Cache "$folder/cache";
Dir::Etc::SourceList "$folder/sources.list";
Dir::Etc::SourceParts "$folder/none";
APT::Architecture "$2";
#clear APT::Architectures;
APT::Architectures { "$2"; };
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::Retries "3";
END
    DEBIAN_FOLDER=$folder
    if [[ -z $(find "$folder" -maxdepth 1 -name updated -mtime -1) ]]; then
        debian_apt apt-get -qq update >&2
        touch "$folder/updated"
    fi
}

debian_apt() {
    "$1" -c "$DEBIAN_FOLDER/apt.conf" "${@:2}"
}

# debian_unpack FOLDER PACKAGE... unpacks just those packages, with /usr merged.
debian_unpack() {
    local folder=$1 downloads name deb
    downloads=$(mktemp -d "$CACHE/download.XXXXXX")
    (cd "$downloads" && debian_apt apt-get -qq download "${@:2}" >&2)
    for name in bin sbin lib; do
        mkdir -p "$folder/usr/$name"
        ln -sfn "usr/$name" "$folder/$name"
    done
    for deb in "$downloads"/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$folder"
    done
    rm -r "$downloads"
}

# Prints the packages with all that they depend on.
debian_closure() {
    debian_apt apt-get -qq --simulate install "$@" | awk '$1 == "Inst" { print $2 }'
}
