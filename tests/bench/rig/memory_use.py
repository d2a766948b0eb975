"""Host and GPU memory in MiB. As a program, it holds a bare CUDA context."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path


def host_mib(process: int | str) -> float:
    """The most that the process has had resident, shared and pinned memory included."""
    status = Path(f"/proc/{process}/status").read_text()
    return max(int(kib) for kib in re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", status)) / 1024


def gpu_mib() -> float:
    """In use by all processes on all NVIDIA devices; 0 if nvidia-smi does not say."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    try:
        return sum(map(float, subprocess.check_output(query, timeout=20).split()))
    except (OSError, ValueError, subprocess.SubprocessError):
        return 0


def driver_mib() -> tuple[float, float] | None:
    """What a context with nothing in it takes, on the host and on the GPU."""
    before = gpu_mib()
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe) as holder:
        answer = next(iter(holder.stdout or []), None)
        return None if answer is None else (float(answer), gpu_mib() - before)


def hold_context() -> None:
    # As the service asks: the driver keeps about 10 MiB of host memory for each hardware queue.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    before = host_mib("self")
    cuda = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    if cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        sys.exit("CUDA did not start")
    print(host_mib("self") - before, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    hold_context()
