"""The backends with no service, by backend_bench."""

import json
from functools import partial

from rig.programs import Record

from sections.session import AddOption, Items, Session, pick

COMMON_CASES = [f"private:{bits}" for bits in (2048, 3072, 4096)]
RSA_CASES = [
    *(f"private:{bits}" for bits in (1024, 2048, 3072, 4096, 8192)),
    "private:2048:keys=1000",
    *(f"{case}:depth=64" for case in COMMON_CASES),
    "public:1024",
    "public:2048",
]
AES_CASES = {
    "opencl": ["aes:device"],
    "cuda": ["aes:device", "aes:unaligned", "aes:bus", "aes:host"],
}


def add_options(add: AddOption) -> None:
    add("--cases", nargs="+", default=RSA_CASES, help="for backend")


def backend_bench(
    session: Session, backend: str, seconds: float, *cases: str, **variables: str
) -> list[Record]:
    """A record for each case, measured with the GPU to itself."""
    session.service.stop()
    arguments = "--json", "--backend", backend, "--seconds", seconds, *cases
    result = session.rig.run("tests/bin/backend_bench", *arguments, variables=variables)
    records: list[Record] = [json.loads(line) for line in result.stdout.splitlines()]
    for record in records:
        session.device = pick(record, "device", "backend")
        del record["device"]
    error = f"status {result.returncode}: {result.stderr[:200]!r}"
    missing = cases[len(records) :]
    return records + [{"case": case, "backend": backend, "error": error} for case in missing]


def portable(session: Session, cases: list[str]) -> list[Record]:
    """With the large-batch kernel that cards other than Hopper get."""
    seconds = 3 * session.options.seconds
    records = backend_bench(session, "cuda", seconds, *cases, OSSL_GPU_CUDA_PORTABLE="1")
    return [record | {"backend": "cuda, portable"} for record in records]


def backend(session: Session) -> Items:
    """RSA at its peak and alone, from host memory to host memory"""
    options = session.options
    for name in session.backends:
        yield name, partial(backend_bench, session, name, 3 * options.seconds, *options.cases)
    common = [case for case in options.cases if case in COMMON_CASES]
    if common and "cuda" in session.backends:
        yield "portable", partial(portable, session, common)


def aes_device(session: Session) -> Items:
    """AES on device memory, and on host memory beside plain copies over the bus"""
    for name in session.backends:
        yield name, partial(backend_bench, session, name, session.options.seconds, *AES_CASES[name])


SECTIONS = [backend, aes_device]
