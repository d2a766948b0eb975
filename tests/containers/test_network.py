"""nginx, a relay and the GPU service, each in a network namespace of its own."""

import json
import os

import pytest
from hosts import GPU_ADDRESS, connect
from operations import attempt, installed
from programs import BUILD, clean_environment, wait_for

MODULE = BUILD / "ngx_ssl_gpu_module.so"
HANDSHAKES = 5
NGINX_CONF = """
load_module {module};
daemon off;
user daemon;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t;
    fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    ssl_gpu_async on;
    ssl_certificate {public}/site.pem;
    ssl_certificate_key {public}/site.key;
    server {{ listen 127.0.0.1:8443 ssl; return 200 "ok\\n"; }}
}}
"""


def start_service(host, public, name, *options):
    """Returns a function that gives its status, once it is ready."""
    socket = public / f"{name}.socket"
    files = [f"--tls-cert={public}/{name}.pem", f"--tls-key={public}/{name}.key"]
    command = [BUILD / "ossl-gpud", "--socket", socket, *files, f"--tls-ca={public}/ca.pem"]
    host.start(*command, *options, environment=clean_environment())

    def status():
        text = attempt(BUILD / "ossl-gpu", "status", "--json", "--socket", socket).stdout
        return json.loads(text or "{}")

    wait_for(lambda: status().get("state") == "ready", name)
    return status


def test_nginx_signs_on_another_host_and_outlasts_a_cut_cable(new_host, public, tmp_path):
    nginx = installed("nginx")
    if not MODULE.exists():
        pytest.skip("the nginx module was not built")
    gpu, node, web = new_host(), new_host(), new_host()
    connect(gpu, node)
    backend = os.environ.get("OSSL_GPU_TEST_BACKEND", "opencl")
    gpu_status = start_service(gpu, public, "gpu", "--listen=0.0.0.0:7440", "--backend", backend)
    upstream = f"--upstream={GPU_ADDRESS}:7440"
    relay_status = start_service(node, public, "relay", upstream, "--any-user")
    (tmp_path / "nginx.conf").write_text(NGINX_CONF.format(module=MODULE, public=public))
    environment = clean_environment(
        OPENSSL_CONF=public / "openssl.cnf",
        OSSL_GPU_SOCKET=public / "relay.socket",
        OSSL_GPU_OFFLOAD="always",
    )
    web.start(nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr", environment=environment)
    wait_for(lambda: web.serves_site(public), "nginx")

    def offloaded_handshakes():
        before = gpu_status()["rsa_private_ops"]
        assert all(web.serves_site(public) for _ in range(HANDSHAKES))
        return gpu_status()["rsa_private_ops"] - before

    wait_for(lambda: offloaded_handshakes() == HANDSHAKES, "offload")
    gpu("ip", "link", "set", "eth0", "down")
    assert offloaded_handshakes() == 0
    wait_for(lambda: relay_status()["state"] != "ready", "the relay to notice")
    gpu("ip", "link", "set", "eth0", "up")
    wait_for(lambda: offloaded_handshakes() == HANDSHAKES, "offload to resume")
