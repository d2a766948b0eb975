# shellcheck shell=bash
# Sourced by scripts/test, after common.sh and servers.sh: gets the public test vectors.

# get_vectors FOLDER: NIST's for RSA and RFC 3686's for AES, from the cryptography-vectors package.
get_vectors() {
    local files=$1/package/usr/lib/python3/dist-packages/cryptography_vectors
    [[ -e $1/aes-256-ctr.txt ]] && return 0
    has_command apt-get && unpack "$1/package" python3-cryptography-vectors &&
        cp "$files"/asymmetric/RSA/FIPS_186-2/{SigGen15_186-2.txt,SigVerPSS_186-3.rsp} \
            "$files"/ciphers/AES/CTR/aes-256-ctr.txt "$1" &&
        rm -r "$1/package"
}
