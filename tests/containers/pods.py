"""Runs a pod's containers with podman, as the kubelet would: users, limits, mounts and all."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

from chart import Object
from hosts import GPU_ADDRESS, GPU_NAME, PATIENCE, Host

# crun does not support a host that has both versions of control groups.
RUNTIME = "--runtime=runc"


class Store:
    """Images and containers, apart from the machine's own."""

    def __init__(self, folder: Path) -> None:
        self.options = [f"--root={folder}", f"--runroot={folder}/run", "--storage-driver=overlay"]
        # Otherwise a mount stays behind, and the build folder cannot be removed.
        self.options += ["--storage-opt=overlay.skip_mount_home=true"]
        self.podman = ["podman", *self.options, f"--tmpdir={folder}/tmp"]
        self.podman += ["--cgroup-manager=cgroupfs", "--events-backend=none", RUNTIME]

    def buildah(self, *arguments: str | Path) -> str:
        command = ["buildah", *self.options, *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    def attempt(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*self.podman, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def __call__(self, *arguments: str) -> str:
        """The output of a podman command that must succeed."""
        result = self.attempt(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


class Pod:
    """`node` stands for the node's root, and `sources` has each Secret's and ConfigMap's files."""

    def __init__(
        self, store: Store, spec: Object, host: Host, node: Path, sources: dict[str, dict[str, str]]
    ) -> None:
        self.store, self.spec, self.host = store, spec, host
        self.folder = node / "pods" / str(host.holder.pid)
        self.volumes = {v["name"]: self.make_volume(v, node, sources) for v in spec["volumes"]}
        self.ids: dict[str, str] = {}

    def make_volume(self, volume: Object, node: Path, sources: dict[str, dict[str, str]]) -> Path:
        if "hostPath" in volume:
            path = Path(f"{node}{volume['hostPath']['path']}")
            path.mkdir(0o755, parents=True, exist_ok=True)
            return path
        path = self.folder / str(volume["name"])
        path.mkdir(parents=True)
        if "emptyDir" in volume:
            path.chmod(0o777)
            return path
        source = volume.get("secret") or volume["configMap"]
        files = sources[source.get("secretName") or source["name"]]
        for item in source.get("items", [{"key": key, "path": key} for key in files]):
            file = path / item["path"]
            file.write_text(files[item["key"]])
            file.chmod(source.get("defaultMode", 0o644))
            os.chown(file, 0, self.spec["securityContext"].get("fsGroup", 0))
        return path

    def options(self, container: Object) -> list[str]:
        security = self.spec["securityContext"] | container["securityContext"]
        options = ["--pull=never", "--passwd=false", "--log-driver=k8s-file"]
        # podman's own defaults are more than some hosts allow.
        options += ["--ulimit=nofile=16384", "--ulimit=nproc=4096"]
        options += [f"--network=ns:{self.host.namespace}", f"--add-host={GPU_NAME}:{GPU_ADDRESS}"]
        options += [f"--user={security['runAsUser']}:{security['runAsGroup']}"]
        options += [f"--cap-drop={name}" for name in security["capabilities"]["drop"]]
        if security["readOnlyRootFilesystem"]:
            options += ["--read-only", "--read-only-tmpfs=false"]
        if not security["allowPrivilegeEscalation"]:
            options += ["--security-opt=no-new-privileges"]
        options += [f"--env={each['name']}={each['value']}" for each in container.get("env", [])]
        for mount in container["volumeMounts"]:
            mode = "ro" if mount.get("readOnly") else "rw"
            options += [f"--volume={self.volumes[mount['name']]}:{mount['mountPath']}:{mode}"]
        return [*options, container["image"], *container["command"], *container.get("args", [])]

    def start(self) -> None:
        for container in self.spec.get("initContainers", []):
            self.store("run", "--rm", *self.options(container))
        for container in self.spec["containers"]:
            started = self.store("run", "--detach", *self.options(container))
            self.ids[container["name"]] = started.strip()

    def stop(self) -> None:
        """Each container must end by itself when it is asked to."""
        statuses = {}
        for name, container in self.ids.items():
            self.store("stop", container)
            statuses[name] = int(self.store("wait", container))
            print(self.store.attempt("logs", container).stderr)
            self.store("rm", container)
        self.ids.clear()
        assert set(statuses.values()) <= {0, 128 + signal.SIGTERM}, statuses

    def passes(self, probe: str) -> bool:
        first = self.spec["containers"][0]
        command = first[probe]["exec"]["command"]
        return self.store.attempt("exec", self.ids[first["name"]], *command).returncode == 0

    def status(self) -> dict[str, Any]:
        text = self.store("exec", self.ids["service"], "ossl-gpu", "status", "--json")
        return dict(json.loads(text))
