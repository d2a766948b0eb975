"""Programs with a container's ids and namespaces, and a service that has no account for them."""

import json
import os

import pytest
from operations import as_root, attempt, run
from programs import BUILD, Openssl, clean_environment, running_service, wait_for

pytestmark = as_root

STRANGER = ("setpriv", "--reuid=23456", "--regid=34567", "--clear-groups")
OWN_NAMESPACES = ("--net", "--ipc", "--pid", "--fork", "--mount-proc")
UNPRIVILEGED = ("unshare", *OWN_NAMESPACES, *STRANGER)
# Its root is the stranger, and no other user is mapped.
ROOTLESS_ON_HOST_NETWORK = (*STRANGER, "unshare", "--user", "--map-root-user")
ROOTLESS = (*ROOTLESS_ON_HOST_NETWORK, *OWN_NAMESPACES)
ABSTRACT = f"@ossl-gpu-test-{os.getpid()}-users"


@pytest.fixture(scope="module")
def service(public):
    if attempt(*ROOTLESS, "true").returncode != 0:
        pytest.skip("users cannot make namespaces")
    with running_service("--any-user", "--socket", ABSTRACT, socket=f"{public}/socket") as running:
        yield running


@pytest.fixture
def sign(service, public):
    """Returns what a signer printed, whose signature must be right wherever it was made."""
    command = "dgst -sha256 -sign site.key"
    expected = Openssl(public, clean_environment())(command)

    def sign_under(launcher, **settings):
        settings = {"socket": service.socket, "offload": "always", "autostart": "no"} | settings
        variables = {f"OSSL_GPU_{name.upper()}": value for name, value in settings.items()}
        environment = clean_environment(OPENSSL_CONF=public / "openssl.cnf", **variables)
        result = Openssl(public, environment, launcher).attempt(command)
        assert (result.returncode, result.stdout) == (0, expected), result.stderr
        return result.stderr

    return sign_under


def test_any_user_and_group_offloads_from_its_own_namespaces(service, sign):
    with service.doing(private=1):
        assert sign(UNPRIVILEGED) == ""


def test_any_user_does_not_apply_to_an_abstract_name(service, sign):
    refused = service.status()["refused_connections"]
    with service.doing(private=0):
        sign(STRANGER, socket=ABSTRACT)
    assert service.status()["refused_connections"] > refused
    with service.doing(private=1):
        sign((), socket=ABSTRACT)


def test_a_rootless_container_offloads_once_it_trusts_the_path(service, sign):
    with service.doing(private=1):
        assert sign(ROOTLESS, service_user="unmapped") == ""


@pytest.mark.parametrize("service_user", ["ossl-gpu", "0", "65534", "nobody"])
def test_no_name_or_number_stands_for_an_unmapped_user(service, sign, service_user):
    with service.doing(private=0):
        sign(ROOTLESS, service_user=service_user)


@pytest.mark.parametrize("socket", [ABSTRACT, "socket"], ids=["abstract", "relative"])
def test_unmapped_needs_an_absolute_path(service, sign, public, socket):
    with service.doing(private=0):
        errors = sign(ROOTLESS_ON_HOST_NETWORK, service_user="unmapped", socket=socket)
    assert "needs socket to be set to an absolute path" in errors

    # The tools dial whatever their options say, and the rule holds there too.
    status = ["unshare", "--user", BUILD / "ossl-gpu", "status", "--service-user=unmapped"]
    assert attempt(*status, "--ready", "--socket", service.socket).returncode == 0
    refusal = attempt(*status, "--socket", socket, cwd=public)
    assert refusal.returncode == 1
    assert "outside this user namespace" in refusal.stderr


def test_a_service_in_its_own_pid_namespace_serves_and_forgets_a_client(sign, public, new_host):
    socket = public / "hidden"
    backend = os.environ.get("OSSL_GPU_TEST_BACKEND", "opencl")
    # unshare ignores SIGTERM while it has a child, and timeout does not.
    launcher = ["timeout", "600", "unshare", "--pid", "--fork", "--mount-proc"]
    options = ["--any-user", "--socket", socket, "--backend", backend]
    host = new_host()
    host.start(*launcher, BUILD / "ossl-gpud", *options, environment=clean_environment())
    ask = [BUILD / "ossl-gpu", "status", "--socket", socket]
    wait_for(lambda: attempt(*ask, "--ready").returncode == 0, "the service")

    sign(UNPRIVILEGED, socket=socket)
    sign(ROOTLESS, socket=socket, service_user="unmapped")
    assert json.loads(run(*ask, "--json"))["rsa_private_ops"] == 2
    wait_for(lambda: json.loads(run(*ask, "--json"))["keys"] == 0, "the keys to be wiped")
