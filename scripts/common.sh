# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing, and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cores=$(nproc)
missing=()
target=all

fail() {
    echo "$*" >&2
    exit 1
}

has_command() {
    command -v "$1" >/dev/null
}

has_header() {
    echo "#include <$1>" | "${CC:-cc}" -E - >/dev/null 2>&1
}

# want PACKAGE TEST...: notes the package unless the test shows that its content is already there,
# from whatever source.
want() {
    "${@:2}" || missing+=("$1")
}

# Installs the packages noted so far. Touches the network only if there are any.
install_missing() {
    local packages=("${missing[@]}") apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
    missing=()
    ((${#packages[@]} > 0)) || return 0

    if ! has_command apt-get; then
        echo "Install what Debian and Ubuntu call: ${packages[*]}" >&2
        return 1
    fi
    if ((EUID != 0)); then
        if ! has_command sudo; then
            echo "As root, run: apt-get install ${packages[*]}" >&2
            return 1
        fi
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing ${packages[*]}"
    # One broken source fails the update, and the others may still have all that is needed.
    "${apt[@]}" update || true
    if ! "${apt[@]}" install -y --no-install-recommends "${packages[@]}"; then
        echo "Could not install: ${packages[*]}" >&2
        return 1
    fi
}

install_build_tools() {
    want gcc has_command "${CC:-cc}"
    want g++ has_command "${CXX:-c++}"
    want libc6-dev has_header stdio.h
    want make has_command make
    want cmake has_command cmake
    want libssl-dev has_header openssl/core_dispatch.h
    want openssl has_command openssl
    install_missing
}

# build FOLDER [CMAKE-OPTION...]: builds $target.
build() {
    cmake -S "$root" -B "$1" "${@:2}"
    cmake --build "$1" --parallel "$cores" --target "$target"
}
