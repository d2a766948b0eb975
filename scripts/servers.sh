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
    ((${#packages[@]} == 0)) || unpack "$1" "${packages[@]}"
}
