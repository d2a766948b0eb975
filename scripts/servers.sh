# shellcheck shell=bash
# Sourced by scripts/test, after common.sh: gets the servers that the tests drive.

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

libraries_of() {
    dpkg-deb --field "$1" Depends | tr , '\n' | awk '$1 ~ /^lib/ && $1 !~ /-dev$/ { print $1 }'
}

download() {
    (cd "$1" && apt-get -q -o APT::Sandbox::User="$(id -un)" download "${@:2}")
}

# unpack FOLDER PACKAGE...: extracts the packages there, and installs the libraries that the
# programs among them need. The folder gets their files only once that has succeeded.
unpack() {
    local downloads=$1/downloads archive library as_root=()
    ((EUID == 0)) || as_root=(sudo)
    rm -rf "$downloads" && mkdir -p "$downloads" || return 1
    if ! download "$downloads" "${@:2}"; then
        # The package lists may be old.
        "${as_root[@]}" apt-get -q update || true
        download "$downloads" "${@:2}" || return 1
    fi
    for archive in "$downloads"/*.deb; do
        for library in $(libraries_of "$archive"); do
            want "$library" is_installed "$library"
        done
    done
    install_missing || return 1
    for archive in "$downloads"/*.deb; do
        dpkg-deb --extract "$archive" "$1" || return 1
    done
    rm -r "$downloads"
}

has_nginx() {
    [[ -x $1/usr/sbin/nginx && -d $1/usr/share/nginx/src ]] &&
        [[ -e $1/usr/lib/nginx/modules/ngx_stream_module.so ]]
}

# get_servers FOLDER. Installing nginx or HAProxy would start a system service, so those that are
# absent are only unpacked into the folder. apache2-bin has no service.
get_servers() {
    local packages=()
    want apache2-bin test -x /usr/sbin/apache2
    want libpcre2-dev has_command pcre2-config
    install_missing || return 1

    has_nginx "" || has_nginx "$1" || packages+=(nginx nginx-dev libnginx-mod-stream)
    [[ -x /usr/sbin/haproxy || -x $1/usr/sbin/haproxy ]] || packages+=(haproxy)
    has_command promtool || [[ -x $1/usr/bin/promtool ]] || packages+=(prometheus)
    ((${#packages[@]} == 0)) || unpack "$1" "${packages[@]}"
}

# get_system FOLDER: a small copy of this distribution in FOLDER/system, with the eight servers
# installed, for the tests that boot it. Only root can make one.
get_system() {
    local system=$1/system suite mirror
    local packages=(nginx libnginx-mod-stream haproxy apache2 postfix dovecot-imapd redis-server
        postgresql stunnel4 ssl-cert pocl-opencl-icd ocl-icd-libopencl1 libmicrohttpd12)
    ((EUID == 0)) || return 1
    want debootstrap has_command debootstrap
    install_missing || return 1
    has_command systemd-nspawn || [[ -x $1/servers/usr/bin/systemd-nspawn ]] ||
        unpack "$1/servers" systemd-container || return 1
    [[ ! -d $system ]] || return 0

    suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" | head -n 1)
    rm -rf --one-file-system "$system.part"
    # In namespaces of its own, whatever it mounts or starts ends with it.
    unshare --mount --pid --fork debootstrap --variant=minbase --include=systemd-sysv,dbus \
        "$suite" "$system.part" "$mirror" || return 1
    rm -f "$system.part/etc/apt/sources.list"
    cp -r /etc/apt/sources.list* "$system.part/etc/apt/"
    cp /etc/hosts "$system.part/etc/"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$system.part/usr/sbin/policy-rc.d"
    # shellcheck disable=SC2016
    DEBIAN_FRONTEND=noninteractive LC_ALL=C unshare --mount --pid --uts --fork --mount-proc \
        --root "$system.part" sh -c 'hostname localhost; apt-get -q update
            apt-get -q -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io install "$@" &&
            apt-get clean' sh "${packages[@]}" || return 1
    rm "$system.part/usr/sbin/policy-rc.d"
    mv "$system.part" "$system"
}
