"""The image from conf/Containerfile, run as the chart and the example pod describe."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
from chart import EXAMPLE, IMAGE, parse, render
from hosts import connect
from operations import installed
from pods import RUNTIME, Pod, Store
from programs import BUILD, ROOT, wait_for

# The system that scripts/test --full makes with debootstrap. It has PoCL and HAProxy, and nothing
# of ours.
BASE = "localhost/base"
ON_POCL = "gpu.args={--backend=opencl}"
HANDSHAKES = 5


@pytest.fixture(scope="module")
def store(tools):
    if os.geteuid() != 0 or not (BUILD / "system").is_dir():
        pytest.skip("needs root, and the system that scripts/test --full makes")
    installed("buildah")
    installed("podman")
    store = Store(BUILD / "containers")
    if BASE not in store.buildah("images", "--format={{.Name}}").split():
        container = store.buildah("from", "scratch")
        store.buildah("add", container, f"{BUILD}/system/", "/")
        store.buildah("commit", "--rm", container, BASE)
    bases = [f"--build-arg={name}={BASE}" for name in ("BUILDER", "BASE")]
    options = ["--layers", "--pull-never", "--network=host", f"--tag={IMAGE}", *bases]
    store.buildah("build", RUNTIME, *options, "--file", ROOT / "conf/Containerfile", ROOT)
    return store


@pytest.fixture
def start(store, public, new_host, tmp_path):
    """Starts a pod on the test's one node. `new_host` is named so that it outlasts the pods."""

    def secret(name):
        files = {"tls.crt": f"{name}.pem", "tls.key": f"{name}.key", "ca.crt": "ca.pem"}
        return {key: (public / file).read_text() for key, file in files.items()}

    sources = {f"test-{role}-tls": secret(role) for role in ("gpu", "relay")}
    sources["site"] = secret("site")
    sources["example"] = parse(EXAMPLE.read_text())["ConfigMap/example"]["data"]
    with ExitStack() as stack:

        def start_pod(spec, host):
            pod = Pod(store, spec, host, tmp_path, sources)
            stack.callback(pod.stop)
            pod.start()
            return pod

        yield start_pod


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def example_pod():
    spec = parse(EXAMPLE.read_text())["Pod/example"]["spec"]
    spec["initContainers"][0]["image"] = IMAGE
    spec["containers"][0]["image"] = BASE
    # A device that is a CPU is never the quicker choice.
    spec["containers"][0]["env"].append({"name": "OSSL_GPU_OFFLOAD", "value": "always"})
    return spec


def expect_offload(web, gpu, public):
    def all_are_offloaded():
        before = gpu.status()["rsa_private_ops"]
        assert all(web.host.serves_site(public) for _ in range(HANDSHAKES))
        return gpu.status()["rsa_private_ops"] - before == HANDSHAKES

    wait_for(all_are_offloaded, "offload")


def metric(pod, name):
    get = "import sys, urllib.request as u; sys.stdout.buffer.write(u.urlopen(sys.argv[1]).read())"
    text = pod.host(sys.executable, "-c", get, "http://127.0.0.1:9436/metrics")
    return float(re.search(rf"^ossl_gpu_{name} (\S+)$", text, re.M)[1])


def test_the_example_signs_through_a_relay(start, new_host, tools, public, tmp_path):
    objects = render(tools, ON_POCL)
    gpu_host, relay_host = new_host(), new_host()
    connect(gpu_host, relay_host)

    # Kubernetes starts them in any order, and this is the worst.
    web = start(example_pod(), new_host())
    wait_for(lambda: web.host.serves_site(public), "HAProxy")
    relay = start(pod_of(objects["DaemonSet/test-relay"]), relay_host)
    wait_for(lambda: relay.passes("livenessProbe"), "the relay")
    assert not relay.passes("readinessProbe")
    gpu = start(pod_of(objects["Deployment/test-gpu"]), gpu_host)
    wait_for(lambda: gpu.passes("readinessProbe") and relay.passes("readinessProbe"), "readiness")
    expect_offload(web, gpu, public)
    assert metric(gpu, "rsa_private_ops_total") >= HANDSHAKES
    assert metric(relay, "upstreams_ready") == 1

    # The node's own users cannot reach the socket. The path is relative, as tmp_path is closed too.
    look = ["setpriv", "--reuid=23456", "--regid=7440", "--clear-groups", "test", "-e"]
    for path, status in ("ossl-gpu-pods", 0), ("ossl-gpu-pods/default/socket", 1):
        assert (tmp_path / "run" / path).exists()
        assert subprocess.run([*look, path], cwd=tmp_path / "run").returncode == status

    # As in an upgrade. The example's mount must show the new socket.
    relay.stop()
    assert web.host.serves_site(public)
    relay.start()
    expect_offload(web, gpu, public)


def test_the_daemon_set_alone_serves_its_node(start, store, new_host, tools, public):
    gpu = start(pod_of(render(tools, ON_POCL, "mode=local")["DaemonSet/test-gpu"]), new_host())
    web = start(example_pod(), new_host())
    wait_for(lambda: gpu.passes("readinessProbe") and web.host.serves_site(public), "both pods")
    expect_offload(web, gpu, public)

    before = gpu.status()["rsa_private_ops"]
    speed = "openssl speed -provider gpu -elapsed -seconds 1 -async_jobs 8 -mr rsa2048"
    report = store("exec", "--env=OSSL_GPU_OFFLOAD=always", gpu.ids["service"], *speed.split())
    assert "+F2:" in report
    assert gpu.status()["rsa_private_ops"] >= before + 8
