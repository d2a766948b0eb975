import os

import pytest
from booted_system import booted, find_nspawn
from operations import make_packages
from programs import BUILD, FULL


@pytest.fixture(scope="session")
def system(tmp_path_factory):
    """With our packages installed, and set up to offload to a device that is a CPU."""
    if not FULL:
        pytest.skip("boots systemd; run scripts/test --full")
    if os.geteuid() != 0 or not (BUILD / "system").is_dir() or not find_nspawn(BUILD):
        pytest.skip("needs root, and the system that scripts/test --full makes")
    folder = tmp_path_factory.mktemp("packages")
    make_packages(folder)
    with booted(BUILD, folder) as running:
        running("apt-get --yes install /packages/*.deb")
        assert running.attempt("systemctl is-active ossl-gpud.socket").stdout == "inactive\n"
        running.append("/etc/default/ossl-gpud", 'OSSL_GPUD_OPTIONS="--backend opencl"\n')
        running.append("/etc/ssl/openssl.cnf", "[gpu_provider]\noffload = always\n")
        running(
            "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost"
            " -keyout /etc/site.key -out /etc/site.crt; chmod 644 /etc/site.key;"
            " cat /etc/site.crt /etc/site.key >/etc/site.pem"
        )
        yield running
