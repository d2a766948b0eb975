# shellcheck shell=bash
# Sourced by scripts/test, after common.sh: gets what tests the image and the Helm chart.

# get_container_tools FOLDER: Kubernetes' programs go to FOLDER/kubernetes, from conda-forge.
get_container_tools() {
    want buildah has_command buildah
    want podman has_command podman
    want runc has_command runc
    install_missing || return 1
    [[ -x $1/kubernetes/bin/helm ]] || {
        has_command micromamba &&
            micromamba create --quiet --yes --prefix "$1/kubernetes" --override-channels \
                --channel conda-forge kubernetes-server kubernetes-client kubernetes-helm etcd
    }
}
