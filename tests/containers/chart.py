"""The Helm chart and the example pod, as Kubernetes objects."""

import subprocess
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

FOLDER = Path(__file__).resolve().parents[2] / "conf" / "kubernetes"
CHART = FOLDER / "chart"
EXAMPLE = FOLDER / "example-pod.yaml"
IMAGE = "localhost/ossl-gpu"
RELEASE = ["test", str(CHART), "--namespace=signing", f"--set=image={IMAGE}"]
Object = dict[str, Any]


def parse(text: str) -> dict[str, Object]:
    """By KIND/NAME."""
    objects = filter(None, yaml.safe_load_all(text))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def render(tools: Path, *settings: str) -> dict[str, Object]:
    command = [str(tools / "helm"), "template", *RELEASE, *(f"--set={s}" for s in settings)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise ValueError(result.stderr)
    return parse(result.stdout)
