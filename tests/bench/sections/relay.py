"""Signatures through relays over loopback, by the upstream's counters."""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

from rig.programs import MeasurementError, Record, Rig, Service, private_socket, sampling

from sections import rsa, tls
from sections.session import AddOption, Items, Session, one_item, pick, positive, succeeded

FLEET_CALLERS_EACH = 32
# The fleet stands for other hosts, which would not take the upstream's cores.
FLEET_NICENESS = 10


def add_options(add: AddOption) -> None:
    many = partial(add, type=int, nargs="+")
    many("--round-trips", default=[0, 1000], help="microseconds that a proxy adds, for relay-nginx")
    add("--relays", type=positive, default=100, help="for fleet; up to 128")
    add("--relay-keys", type=positive, default=100, help="of each; up to 10,000 in all")
    many("--fleet-rates", default=[200_000, 100_000], help="signs a second, in all")


def certify(folder: Path, name: str) -> list[str]:
    """The options for a certificate of that name, from an authority in the folder."""
    authority = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    for each, more in ("ca", ["-addext", "basicConstraints=CA:TRUE"]), (name, authority):
        command = f"""openssl req -x509 -newkey ec -pkeyopt group:P-256 -noenc -subj /CN={each}
            -keyout {each}.key -out {each}.pem -config /dev/null"""
        if not (folder / f"{each}.pem").exists():
            environment = os.environ | {"OPENSSL_CONF": os.devnull}
            arguments = [*command.split(), *more]
            subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
    files = {"cert": f"{name}.pem", "key": f"{name}.key", "ca": "ca.pem"}
    return [f"--tls-{option}={folder / file}" for option, file in files.items()]


def listen(session: Session, *options: str) -> str:
    """Makes the session's service an upstream, and returns its address."""
    plain = session.service_command
    session.service_command = [*plain, "--listen=127.0.0.1:0", *options]
    session.service_command += certify(session.folder, "gpu")
    try:
        return str(session.serve()["listen"])
    finally:
        session.service_command = plain


@dataclass
class RelayRig(Rig):
    """Its programs reach a relay, and its work is counted at the upstream."""

    upstream: str = field(default_factory=str)

    def status(self) -> Record:
        counted = pick(Rig(self.build, self.patience, self.upstream).status(), "rsa_private_ops")
        return super().status() | counted


@contextmanager
def delayed(session: Session, address: str, round_trip_us: int) -> Iterator[str]:
    if round_trip_us == 0:
        yield address
        return
    command = [str(session.rig.build / "tests/bin/delay_proxy"), address, str(round_trip_us)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            assert proxy.stdout
            yield proxy.stdout.readline().strip()
        finally:
            proxy.terminate()


@contextmanager
def through_relay(session: Session, round_trip_us: int = 0) -> Iterator[Session]:
    """Gives a session for the other sections' measurements, whose service is a relay."""
    with (
        delayed(session, listen(session), round_trip_us) as address,
        closing(Session(session.options)) as relayed,
    ):
        rig = relayed.rig
        relayed.service.rig = relayed.rig = RelayRig(
            rig.build, rig.patience, rig.socket, session.rig.socket
        )
        relayed.service_command += [f"--upstream={address}", *certify(session.folder, "web")]
        relayed.has_served_tls = session.has_served_tls
        yield relayed
        relayed.require_no_faults()
        session.has_served_tls = relayed.has_served_tls


@one_item
def relay_rate(session: Session) -> list[Record]:
    """Signs a second through one relay: openssl speed, then callers that verify every result"""
    options = session.options
    bits, callers = options.bits[0], max(options.concurrency)
    with through_relay(session) as relayed:
        speed = rsa.many_callers(relayed, bits, *options.multi_async)
        rows = rsa.bench(relayed, bits=bits, concurrency=callers, seconds=2 * options.seconds)
    return speed + [pick(row, "bits", "rate", "device_share", "error") for row in rows]


@one_item
def relay_delay(session: Session) -> list[Record]:
    """One blocking caller's median time in microseconds, at the upstream and through a relay"""
    options = session.options
    choices = {"bits": options.bits[0], "concurrency": 1, "seconds": options.seconds}

    def median_us(rig: Rig) -> float:
        rows = rig.bench("--no-baseline", **choices, warm_up=options.warm_up)
        return 1000 * float(succeeded(rows)[0]["p50_ms"])

    with through_relay(session) as relayed:
        relayed.serve()
        runs = [(median_us(session.rig), median_us(relayed.rig)) for _ in range(options.repeats)]
        (upstream,) = relayed.rig.status()["upstream_list"]
    return [
        {
            "direct": median(direct for direct, _ in runs),
            "relayed": median(through for _, through in runs),
            "added": median(through - direct for direct, through in runs),
            "ping": upstream["round_trip_us"],
        }
    ]


def relay_nginx(session: Session) -> Items:
    """nginx with the module through a relay, against ECDSA"""

    def compare(round_trip_us: int) -> list[Record]:
        with through_relay(session, round_trip_us) as relayed:
            rows = [row for _, item in tls.module(relayed) for row in item()]
        return [{"added_us": round_trip_us} | row for row in rows]

    for round_trip_us in session.options.round_trips:
        yield f"{round_trip_us} us", partial(compare, round_trip_us)


def least_share(samples: list[tuple[float, Record]], keys: int, each_rate: float) -> float:
    """Of the relay that got the least, between samples that lie well within the load."""
    steady = [(time, status) for time, status in samples if status["keys"] >= keys][1:-1]
    if len(steady) < 2:
        raise MeasurementError("too few samples of the upstream's counters")
    (began, first), (ended, last) = steady[0], steady[-1]
    before = {row["name"]: row["rsa_private_ops"] for row in first["relay_list"]}
    done = [row["rsa_private_ops"] - before[row["name"]] for row in last["relay_list"]]
    return float(min(done)) / (ended - began) / each_rate


def fleet_at(session: Session, rate: int) -> list[Record]:
    # The fleet fills this one machine, so that no service has a spare core to spin on.
    options, address, prefix = session.options, listen(session, "--wait=nap"), private_socket()
    keys = options.relays * options.relay_keys
    with ExitStack() as stack:
        nicely = ThreadPoolExecutor(1, initializer=os.nice, initargs=(FLEET_NICENESS,))
        stack.enter_context(nicely)
        relays = []
        for number in range(options.relays):
            relay = Service(Rig(session.rig.build, options.patience, f"{prefix}{number}"), "auto")
            relay.command += [f"--upstream={address}", "--wait=nap", "--delivery-threads=0"]
            relay.command += certify(session.folder, f"web{number}")
            stack.callback(relay.stop)
            nicely.submit(relay.launch).result()
            relays.append(relay)
        for relay in relays:
            relay.require_ready()
        with sampling(session.rig.status, options.seconds) as samples:
            rows = nicely.submit(
                session.rig.bench,
                "--no-baseline",
                relays=prefix,
                bits=options.bits[0],
                keys=keys,
                processes=options.relays,
                concurrency=FLEET_CALLERS_EACH * options.relays,
                rate=rate,
                seconds=8 * options.seconds,
                warm_up=2 * options.warm_up,
            ).result()
    figures = pick(succeeded(rows)[0], "offered", "rate", "p50_ms", "p99_ms", "device_share")
    least = least_share(samples, keys, rate / options.relays)
    return [{"relays": options.relays, "keys": keys} | figures | {"least_share": least}]


def fleet(session: Session) -> Items:
    """Many relays with keys of their own, at an offered rate: latency from the scheduled time"""
    for rate in session.options.fleet_rates:
        yield f"{rate} a second", partial(fleet_at, session, rate)


SECTIONS = [relay_rate, relay_delay, fleet, relay_nginx]
