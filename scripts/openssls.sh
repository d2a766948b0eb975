# shellcheck shell=bash
# Sourced by scripts/test, after common.sh: OpenSSL's source, and other versions of it.

# get_openssl_source FOLDER: unpacks the distribution's source package as FOLDER/source. The
# source lists are private copies, since few systems have theirs switched on.
get_openssl_source() {
    [[ -x $1/source/Configure ]] && return 0
    has_command apt-get && rm -rf "$1" && mkdir -p "$1"/{sources,lists/partial} || return 1
    local file version apt=(apt-get -q -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$1"
        -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$1/sources"
        -o Dir::State::Lists="$1/lists" -o Acquire::GzipIndexes=false)
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
        [[ ! -f $file ]] ||
            sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"$1/sources/${file##*/}"
    done
    "${apt[@]}" update || true
    # Oldest first: a later release's tests may expect fixes that the installed library lacks.
    while read -r version; do
        (cd "$1" && "${apt[@]}" source --download-only "openssl=$version" &&
            dpkg-source -x "openssl_$version.dsc" source) && return 0
    done < <(sed -n '/^Package: openssl$/,/^$/s/^Version: //p' "$1"/lists/*_Sources | sort -uV)
    return 1
}

# get_openssl FOLDER VERSION: from conda-forge.
get_openssl() {
    [[ -x $1/bin/openssl ]] || {
        has_command micromamba &&
            micromamba create --quiet --yes --prefix "$1" --override-channels \
                --channel conda-forge "openssl=$2"
    } || return 1
    # Only these are put on the library path: the environment's other libraries suit no driver.
    mkdir -p "$1/runtime" && ln -sf "$1"/lib/lib{crypto,ssl}.so.* "$1/runtime"
}

# test_with_openssl FOLDER BUILD: the tests that go through gpu.so.
test_with_openssl() {
    env -u OSSL_GPU_TEST_FULL -u OSSL_GPU_TEST_OPENSSL_SOURCE LD_LIBRARY_PATH="$1/runtime" \
        OSSL_GPU_TEST_OPENSSL="$1/bin/openssl" \
        ctest --test-dir "$2" --output-on-failure --no-tests=error \
        --tests-regex '^(provider_|aes_|faults|programs_)'
}

# test_other_openssls BUILD: 3.x runs that build's binaries, and 4.0 gets a build of its own.
test_other_openssls() {
    local version prefix binaries
    # Ubuntu 24.04 has 3.0.13, which registers providers differently from later 3.0 releases.
    for version in 3.0.13 3.5 3.6 4.0; do
        prefix=$1/openssl-$version binaries=$1
        if ! get_openssl "$prefix" "$version"; then
            echo "Skipped OpenSSL $version: it needs micromamba and conda-forge." >&2
            continue
        fi
        echo "== $("$prefix/bin/openssl" version)"
        if [[ $version != 3.* ]]; then
            binaries=$prefix/build
            build "$binaries" -DOSSL_GPU_TESTS=ON -DOSSL_GPU_CUDA=OFF -DOPENSSL_ROOT_DIR="$prefix"
        fi
        test_with_openssl "$prefix" "$binaries"
    done
}
