"""What the sections share. A section gives items that can fail alone, and each gives records."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from rig import memory_use, programs
from rig.programs import MeasurementError, Record, Rig, Service
from rig.tls_servers import ADMIT_WORKERS

Item = Callable[[], list[Record]]
Items = Iterator[tuple[str, Item]]
Section = Callable[["Session"], Items]
AddOption = Callable[..., object]

# Of the signatures, in a row that claims offload under `auto`.
LEAST_DEVICE_SHARE = 0.8


class Session:
    """One run of the driver: its options, its private service and its temporary files."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.rig = Rig(options.build.resolve(), options.patience)
        self.backends = ["opencl", "cuda"] if options.backend == "auto" else [options.backend]
        self.server_cores, self.load_cores = programs.split_cores()
        self.service = Service(self.rig, options.backend)
        self.service_command = [*self.service.command, "--wait", options.wait]
        self.device: Record = {}
        self.gpu_mib_without_service = 0.0
        self.has_served_tls = False
        self.temporary = TemporaryDirectory()
        self.folder = Path(self.temporary.name)

    def serve(self, pinned: bool = False) -> Record:
        """The status of a ready service, which is started if need be.

        A pinned one keeps to the server's cores, and admits the account of the server's workers.
        """
        command = self.service_command
        if pinned:
            command = [*programs.pinned(self.server_cores), *command, *ADMIT_WORKERS]
        if command != self.service.command:
            self.service.stop()
            self.service.command = command
        if not self.service.is_running() and "memory" in self.options.sections:
            self.gpu_mib_without_service = memory_use.gpu_mib()
        status = self.service.require_ready()
        self.device = pick(status, "device", "backend")
        return status

    def require_no_faults(self) -> None:
        """The CPU redoes what the device gets wrong, so only the counters would show it."""
        if not self.service.is_running():
            return
        faults = pick(self.rig.status(), "check_failures", "device_failures")
        if any(faults.values()):
            self.service.stop()
            raise MeasurementError(f"the device has failed: {faults}")

    def unserved_rig(self) -> Rig:
        return Rig(self.rig.build, self.rig.patience)

    @contextmanager
    def files(self, count: int) -> Iterator[list[Path]]:
        """Names for files that are deleted when the block ends."""
        with TemporaryDirectory(dir=self.folder) as folder:
            yield [Path(folder, str(number)) for number in range(count)]

    def close(self) -> None:
        self.service.stop()
        self.temporary.cleanup()


def one_item(measure: Callable[[Session], list[Record]]) -> Section:
    """Makes a section of a function that gives its whole table at once."""

    @wraps(measure)
    def section(session: Session) -> Items:
        yield measure.__name__, partial(measure, session)

    return section


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def pick(record: Record, *names: str) -> Record:
    return {name: record[name] for name in names if name in record}


def succeeded(rows: list[Record]) -> list[Record]:
    for row in rows:
        if "error" in row:
            raise MeasurementError(row["error"])
    return rows


def medians(runs: list[Record]) -> Record:
    """Of each figure that is a float."""
    figures = (name for name, value in runs[0].items() if isinstance(value, float))
    return {name: median(run[name] for run in runs) for name in figures}
