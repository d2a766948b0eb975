"""Times commands that encrypt or decrypt a file, from start to exit."""

import filecmp
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from rig.programs import MeasurementError, Rig

OAEP_BYTES = 66
PIECE_BYTES = 1 << 20
# The least and the most of pmkrsa's operations that the service may have counted.
DEVICE_SHARES = {"never": (0.0, 0.0), "auto": (0.9, float("inf")), "always": (1.0, float("inf"))}


def write_random(path: Path, size: int) -> None:
    """In pieces, because a child's peak memory starts at that of this process."""
    with path.open("wb") as file:
        for start in range(0, size, PIECE_BYTES):
            file.write(os.urandom(min(PIECE_BYTES, size - start)))


def require_same(original: Path, recovered: Path) -> None:
    filecmp.clear_cache()
    if not filecmp.cmp(original, recovered, shallow=False):
        raise MeasurementError("decryption did not give the file back")
    recovered.unlink()


def timed(rig: Rig, command: Sequence[object], offload: str = "never") -> dict[str, float]:
    began = time.monotonic()
    with subprocess.Popen(list(map(str, command)), env=rig.environment(offload)) as process:
        watchdog = threading.Timer(rig.patience, process.kill)
        watchdog.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        watchdog.cancel()
    if status != 0:
        raise MeasurementError(f"{command[0]} {command[1]} failed or took too long")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "mib": usage.ru_maxrss / 1024}


def pmkrsa(
    rig: Rig, action: str, keys: Path, bits: int, source: Path, out: Path, offload: str
) -> dict[str, float]:
    """Each chunk takes two operations, and the service's counters must show where they ran."""
    counter = "rsa_public_ops" if action == "encrypt" else "rsa_private_ops"
    out.unlink(missing_ok=True)
    before = rig.status()[counter]
    command = [rig.build / "pmkrsa", action, "--key", keys, "--in", source, "--out", out]
    usage = timed(rig, command, offload)

    counted = rig.status()[counter] - before
    plain = source if action == "encrypt" else out
    needed = 2 * plain.stat().st_size // (bits // 8 - OAEP_BYTES)
    least, most = DEVICE_SHARES[offload]
    if not least <= counted / needed <= most:
        raise MeasurementError(f"with offload {offload}, the device did {counted} of {needed}")
    return usage | {"device_share": counted / needed}
