"""Another user of the GPU: a PyTorch process that multiplies 4096 x 4096 bf16 matrices.

Run as a program, it does so without pause, and answers each SIGUSR1 with its count so far.
"""

import importlib
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

# About 4 ms of work on an H100. Two such groups are queued, so the device never waits for the host.
PRODUCTS_IN_A_GROUP = 20


class Neighbour:
    """Stopped except within `working`, because it takes seconds to start."""

    def __init__(self) -> None:
        self.process = subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE)
        self.read_count()
        self.process.send_signal(signal.SIGSTOP)

    def read_count(self) -> int:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise OSError("the GPU's neighbour has ended; it needs PyTorch with CUDA")
        return int(line)

    def products(self) -> int:
        self.process.send_signal(signal.SIGUSR1)
        return self.read_count()

    @contextmanager
    def working(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGSTOP)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def multiply_for_ever() -> None:
    torch = importlib.import_module("torch")
    a, b, product = (torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda") for _ in range(3))
    torch.matmul(a, b, out=product)
    torch.cuda.synchronize()
    count = 0
    signal.signal(signal.SIGUSR1, lambda *_: print(count, flush=True))
    print(count, flush=True)
    for finished in cycle([torch.cuda.Event(blocking=True) for _ in range(2)]):
        finished.synchronize()
        for _ in range(PRODUCTS_IN_A_GROUP):
            torch.matmul(a, b, out=product)
        finished.record()
        count += PRODUCTS_IN_A_GROUP


if __name__ == "__main__":
    multiply_for_ever()
