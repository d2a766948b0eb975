"""The chart and the example, before a real kube-apiserver. No controller or kubelet runs."""

import json
import os
import re

import pytest
from chart import EXAMPLE, RELEASE, parse, render
from hosts import GPU_NAME
from programs import clean_environment, wait_for

SERVER = "https://127.0.0.1:6443"


@pytest.fixture
def cluster(tools, new_host, public, tmp_path):
    """Returns a function that attempts a kubectl or helm command."""
    host, token = new_host(), os.urandom(16).hex()
    (tmp_path / "tokens").write_text(f"{token},admin,1,system:masters\n")
    host.start(tools / "etcd", f"--data-dir={tmp_path}/etcd", environment=clean_environment())
    host.start(
        tools / "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--advertise-address=192.0.2.1",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--cert-dir={tmp_path}",
        f"--token-auth-file={tmp_path}/tokens",
        f"--service-account-issuer={SERVER}",
        f"--service-account-key-file={public}/site.key",
        f"--service-account-signing-key-file={public}/site.key",
        # It waits for an account that a controller would make.
        "--disable-admission-plugins=ServiceAccount",
        environment=clean_environment(),
    )

    def attempt(tool, *arguments, text=""):
        variables = [f"HOME={tmp_path}", f"KUBECONFIG={tmp_path}/config"]
        return host.attempt("env", *variables, tools / tool, *arguments, text=text)

    for setting in (
        f"set-cluster it --server={SERVER} --tls-server-name=kubernetes"
        f" --certificate-authority={tmp_path}/apiserver.crt",
        f"set-credentials admin --token={token}",
        "set-context it --cluster=it --user=admin --namespace=signing",
        "use-context it",
    ):
        assert attempt("kubectl", "config", *setting.split()).returncode == 0
    wait_for(lambda: attempt("kubectl", "get", "--raw=/readyz").returncode == 0, "the API server")
    assert attempt("kubectl", "create", "namespace", "signing").returncode == 0
    return attempt


def test_the_api_server_accepts_each_mode_and_the_example(cluster, tools):
    def accepted(*command, text=""):
        result = cluster(*command, text=text)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    create = ["kubectl", "create", "--validate=strict", "--dry-run=server", "--filename=-"]
    for settings, workloads in (
        ([], "deployment.apps/test-gpu daemonset.apps/test-relay service/test-gpu"),
        (["mode=local", "gpu.runtimeClassName=nvidia"], "daemonset.apps/test-gpu"),
        (["mode=local", "metrics.enabled=false"], "daemonset.apps/test-gpu"),
    ):
        accepted("helm", "upgrade", "--install", *RELEASE, *(f"--set={s}" for s in settings))
        names = accepted("kubectl", "get", "deployments,daemonsets,services", "--output=name")
        assert names.split() == workloads.split()
        accepted("helm", "uninstall", "test")
        accepted(*create, text="".join(map(json.dumps, render(tools, *settings).values())))
    accepted(*create, text=EXAMPLE.read_text())

    def objections(template):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it"}}
        errors = cluster(*create, text=json.dumps(pod | {"spec": template["spec"]})).stderr
        return re.sub(r" \(.*?\)", "", errors.rpartition('"restricted:latest": ')[2].strip())

    level = "pod-security.kubernetes.io/enforce=restricted"
    accepted("kubectl", "label", "namespace", "signing", level)
    objects = render(tools)
    assert objections(objects["Deployment/test-gpu"]["spec"]["template"]) == ""
    assert objections(parse(EXAMPLE.read_text())["Pod/example"]) == "restricted volume types"
    assert objections(objects["DaemonSet/test-relay"]["spec"]["template"]) == (
        "restricted volume types, runAsNonRoot != true, runAsUser=0"
    )


def test_cert_manager_is_asked_for_what_the_pods_use(tools):
    objects = render(tools, "tls.certManager=true", "tls.relaySecret=mine")
    for workload, role, usage in ("Deployment", "gpu", "server"), ("DaemonSet", "relay", "client"):
        wanted = objects[f"Certificate/test-{role}"]["spec"]
        volumes = objects[f"{workload}/test-{role}"]["spec"]["template"]["spec"]["volumes"]
        assert volumes[-1]["secret"]["secretName"] == wanted["secretName"]
        assert wanted["usages"] == ["digital signature", f"{usage} auth"]
        issuer = objects[f"Issuer/{wanted['issuerRef']['name']}"]["spec"]
        assert issuer["ca"]["secretName"] == objects["Certificate/test-ca"]["spec"]["secretName"]
    assert objects["Certificate/test-gpu"]["spec"]["dnsNames"] == [GPU_NAME]
    assert objects["Certificate/test-relay"]["spec"]["secretName"] == "mine"


def test_only_relays_reach_a_gpu_service_when_nobody_reads_metrics(tools):
    objects = render(tools, "metrics.readers=null")
    relays = objects["DaemonSet/test-relay"]["spec"]["selector"]
    assert objects["NetworkPolicy/test-gpu"]["spec"]["ingress"] == [
        {"ports": [{"port": 7440}], "from": [{"podSelector": relays}]}
    ]
    assert not objects["NetworkPolicy/test-relay"]["spec"]["ingress"]


@pytest.mark.parametrize("setting", ["image=", "mode=both", "folder=..", "folder="])
def test_a_bad_value_is_named(tools, setting):
    with pytest.raises(ValueError, match=rf"\): (set )?{setting.partition('=')[0]} "):
        render(tools, setting)
