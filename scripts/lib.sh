# shellcheck shell=bash
# Functions shared by the scripts. Source this file from the root of the checkout.

BUILD_PACKAGES=(gcc libc6-dev meson ninja-build pkg-config libevent-dev libcurl4-openssl-dev libjson-c-dev
    libssl-dev)
# shellcheck disable=SC2034 # what tests/system/harness imports
HARNESS_PACKAGES=(python3-{authlib,cryptography,jsonpatch,jwt,pytest,requests,yaml})
# shellcheck disable=SC2034 # for the tests and the benchmarks
NPM_PACKAGES=(jose@6.3.1 oidc-provider@9.16.1 openid-client@6.9.1 @modelcontextprotocol/sdk@1.32.3 ws@8.23.4)
CACHE_DIR=${XDG_CACHE_HOME:-$HOME/.cache}/token-issuer-proxy

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        have sudo || die "sudo is not installed; run this as root: $*"
        sudo "$@"
    fi
}

# apt_get ARGUMENT...: apt-get as root, which waits up to ten minutes for another apt to end.
# DPkg::Lock::Timeout covers neither the lists' lock nor the archives', and every failure exits with 100.
apt_get() {
    local errors status deadline=$((SECONDS + 600)) told=false
    while true; do
        status=0
        { errors=$(as_root env LC_ALL=C DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" 2>&1 >&3); } 3>&1 || status=$?
        if ((status == 0 || SECONDS >= deadline)) || [[ $errors != *"Could not get lock"* ]]; then
            [[ -z $errors ]] || echo "$errors" >&2
            return $status
        fi
        $told || say "waiting for apt's lock"
        told=true
        sleep 1
    done
}

# install_packages PACKAGE...: installs those of the Debian packages that are missing.
install_packages() {
    if ! have dpkg-query; then
        say "not Debian or Ubuntu; assuming that the equivalents of these are installed: $*"
        return
    fi
    local package missing=()
    for package; do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    apt_get update
    apt_get install --yes --no-install-recommends "${missing[@]}"
}

# debian_sources ARRAY SUITE: fills ARRAY with apt's lines for that release, from the mirrors that this machine uses.
# Elsewhere than on Debian it stays empty, and mmdebstrap then takes its own default.
debian_sources() {
    local -n lines=$1
    local own
    own=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    apt_get update
    # shellcheck disable=SC2016,SC2034 # $(...) is apt's own syntax
    mapfile -t lines < <(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
        'Origin: Debian' 'Identifier: Packages' | sed -nE "s/ $own(-updates|-security)? / $2\1 /p" | sort -u)
}

# conda_create PREFIX SPEC...: makes PREFIX afresh, with the newest of these packages that work together.
conda_create() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >&2
}

# conda_install PROGRAM PREFIX SPEC: installs a package of conda-forge, unless PREFIX has the program.
conda_install() {
    local program=$1 prefix=$2 spec=$3
    [[ ! -x $prefix/bin/$program ]] || return 0
    if ! have micromamba; then
        say "there is no micromamba to fetch $spec from conda-forge"
        return 1
    fi
    say "installing $spec from conda-forge into $prefix"
    conda_create "$prefix" "$spec"
}

# conda_tool PROGRAM [PACKAGE [SPEC]]: puts PROGRAM on PATH, from conda-forge if it is not there already.
# Fails if that cannot be done, and leaves it to the caller whether that is fatal.
conda_tool() {
    local program=$1 package=${2:-$1}
    local prefix=$CACHE_DIR/$package
    have "$program" && return
    conda_install "$program" "$prefix" "${3:-$package}" || return
    # Last, so that a package's own dependencies never shadow the system's programs.
    export PATH=$PATH:$prefix/bin
}

# do_without THING: goes on without it, except in CI.
do_without() {
    [[ ${CI:-} != true ]] || die "CI=true, so $1 is required"
    say "SKIPPING everything that needs $1"
}

# optional_tool PROGRAM [PACKAGE [SPEC]]: like conda_tool, but only CI insists on the program.
optional_tool() {
    conda_tool "$@" || do_without "$1"
}

# Puts Helm 3 and Helm 4 on PATH as helm-3 and helm-4, and the newer also as helm, unless there is one.
fetch_helms() {
    local major prefix
    for major in 4 3; do
        prefix=$CACHE_DIR/helm-$major
        if have "helm-$major"; then
            continue
        elif conda_install helm "$prefix" "kubernetes-helm=$major"; then
            [[ -e $prefix/bin/helm-$major ]] || ln -sf helm "$prefix/bin/helm-$major"
            export PATH=$PATH:$prefix/bin
        else
            do_without "Helm $major"
        fi
    done
}

# npm_packages NAME@VERSION...: installs these into the cache, unless it has just these, and sets NODE_PATH.
# Their install scripts are not run. Fails if that cannot be done.
npm_packages() {
    local prefix=$CACHE_DIR/npm
    conda_tool npm nodejs || return
    if [[ ! -f $prefix/installed || $(<"$prefix/installed") != "$*" ]]; then
        say "installing $* from npm into $prefix"
        rm -rf "$prefix"
        mkdir -p "$prefix"
        npm install --prefix "$prefix" --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error \
            "$@" >&2 || return
        echo "$*" >"$prefix/installed"
    fi
    export NODE_PATH=$prefix/node_modules
}

# build DIRECTORY [MESON_OPTION...]: configures the directory on first use, then compiles.
build() {
    local directory=$1
    shift
    [[ -f $directory/build.ninja ]] || meson setup "$directory" "$@" >&2
    ninja -C "$directory" >&2
}

# Builds build/release/token-issuer-proxy.
build_release() {
    install_packages "${BUILD_PACKAGES[@]}"
    build build/release --buildtype=release
}

# build_sanitized [DIRECTORY [MESON_OPTION...]]: builds the proxy and the unit tests under ASan and UBSan,
# by default in build/test.
# shellcheck disable=SC2120 # most callers take the default
build_sanitized() {
    install_packages "${BUILD_PACKAGES[@]}" check
    build "${1:-build/test}" -Db_sanitize=address,undefined -Db_lundef=false -Dwerror=true -Dtests=true "${@:2}"
}
