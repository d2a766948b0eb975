"""The soak, cut short, and what it complains of."""

import subprocess
import sys

import pytest
import soak
from rig.tls_servers import Nginx
from server_fixtures import BUILD

HEALTHY = {"failures": 0, "faults": 0, "workers_lost": 0, "resume_s": 0.3}
HEALTHY |= {"handshakes": 1000, "nginx_on_device": 990}
HEALTHY |= {f"{group}_{unit}": 50 for group in soak.GROUPS for unit in ("mib", "fds")}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"failures": 1}, "1 failures"),
        ({"faults": 1}, "1 faults"),
        ({"workers_lost": 1}, "workers_lost"),
        ({"resume_s": 5.1}, "5.1 s to resume"),
        ({"nginx_on_device": 0, "handshakes": 0}, "nginx's work"),
        ({"callers_mib": 60}, "callers_mib grew"),
        ({"nginx_fds": 70}, "nginx_fds grew"),
    ],
)
def test_each_kind_of_trouble_is_named(change, complaint):
    assert list(soak.complaints([HEALTHY] * 3, 5)) == []
    (found,) = soak.complaints([HEALTHY, HEALTHY, HEALTHY | change], 5)
    assert complaint in found


def test_nothing_is_lost_over_three_kills(start, device):
    start(Nginx).kill()
    options = "--lives 3 --seconds 1 --bits 2048 --workers 1 --rate 20 --resume-within 120"
    command = [sys.executable, soak.__file__, *options.split(), "--build", BUILD]
    command += ["--backend", device.rig.status()["backend"]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "handshakes were verified" in result.stdout, result.stdout + result.stderr

    names, *rows = (line.split() for line in result.stdout.splitlines()[:4])
    for life in (dict(zip(names, map(float, row), strict=True)) for row in rows):
        assert life["failures"] == life["faults"] == life["workers_lost"] == 0
        assert min(life["signatures"], life["handshakes"], life["aes_mib"]) > 0
