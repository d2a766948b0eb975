"""pmkrsa destroys no key set, and gives no stream two roles, however they are spelt."""

import itertools
import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from programs import PATIENCE, wait_for
from reference import read_private_keys

KEYGEN = "keygen --keys 1"
STDIN = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0", "/dev/./stdin", "names/stdin"]
STDOUT = [name.replace("stdin", "stdout").replace("0", "1") for name in STDIN]
PRIVATE_SET = ["private.pem", "names/../private.pem", "names/soft", "names/hard"]


@pytest.fixture(autouse=True)
def names(pmkrsa):
    folder = pmkrsa.folder / "names"
    folder.mkdir()
    for name, target in [
        ("stdin", "/dev/stdin"),
        ("stdout", "/dev/stdout"),
        ("soft", "../private.pem"),
        ("dangling", "../new"),
        ("loop", "loop"),
        ("up", ".."),
    ]:
        (folder / name).symlink_to(target)
    os.link(pmkrsa.folder / "private.pem", folder / "hard")


@pytest.mark.parametrize("name", [*PRIVATE_SET, "public.pem", "/dev/fd/0"])
def test_keygen_replaces_nothing_unasked(pmkrsa, tmp_path, name):
    with (tmp_path / "private.pem").open("rb") as held:
        for options in f"--out {name} --pubout new", f"--out new --pubout {name}":
            complaint = pmkrsa.refusal(f"{KEYGEN} {options}", None, stdin=held)
            assert f"{name} exists" in complaint
            assert "--force" in complaint


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_keygen_spares_a_key_set_behind_standard_output(pmkrsa, tmp_path, mode):
    with (tmp_path / "private.pem").open(mode) as held:
        for name in STDOUT:
            assert "--force" in pmkrsa.refusal(f"{KEYGEN} --out {name} --pubout new", stdout=held)


def test_keygen_fills_empty_files_and_replaces_others_by_force(pmkrsa, tmp_path):
    (tmp_path / "empty").touch()
    pmkrsa(f"{KEYGEN} --out empty --pubout names/dangling")
    pmkrsa(f"{KEYGEN} --force --out names/soft --pubout public.pem")
    for private, public in ("empty", "new"), ("private.pem", "public.pem"):
        assert len(read_private_keys((tmp_path / private).read_text())) == 1
        assert pmkrsa(f"decrypt --key {private}", pmkrsa(f"encrypt --key {public}", b"a")) == b"a"


@pytest.mark.parametrize("name", ["/dev/fd/3", "/proc/self/fd/4", "/dev/fd/5"])
def test_a_closed_descriptor_never_means_one_of_its_own_files(pmkrsa, name):
    for command in (
        f"encrypt --key public.pem --in {name} --out new",
        f"encrypt --key public.pem --in private.pem --out {name}",
        f"{KEYGEN} --out new --pubout {name}",
    ):
        assert f"{name} is not an open descriptor" in pmkrsa.refusal(command)


def has_opened(descriptor, folder):
    with suppress(FileNotFoundError):
        return descriptor.readlink().is_relative_to(folder)
    return False


def test_keygen_spares_a_file_that_appears_meanwhile(pmkrsa, tmp_path):
    """The pipe holds it up after it has looked at the first name."""
    os.mkfifo(tmp_path / "pipe")
    with pmkrsa.start(f"{KEYGEN} --out new --pubout pipe", stderr=subprocess.PIPE) as process:
        first = Path(f"/proc/{process.pid}/fd/3")
        wait_for(lambda: has_opened(first, tmp_path), "the first output")
        (tmp_path / "new").write_text("another key set")
        (tmp_path / "pipe").read_bytes()
        assert b"cannot write new: File exists" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert (tmp_path / "new").read_text() == "another key set"
    assert not list(tmp_path.glob(".pmkrsa*"))


def test_the_two_sets_never_share_a_place(pmkrsa, tmp_path):
    def refused(spellings, **how):
        for private, public in itertools.product(spellings, repeat=2):
            arguments = f"{KEYGEN} --force --out {private} --pubout {public}"
            assert "the same file" in pmkrsa.refusal(arguments, **how), arguments

    refused(STDOUT)
    refused(PRIVATE_SET)
    refused(["new", "./new", "names/dangling", "names/up/new", tmp_path / "new"])
    with (tmp_path / "both").open("wb") as file:
        refused(["both", "-", f"/dev/fd/{file.fileno()}"], stdout=file, pass_fds=[file.fileno()])


def test_keys_and_input_never_share_a_stream(pmkrsa, tmp_path):
    keys = tmp_path / "public.pem"
    for key, source in itertools.product(STDIN, repeat=2):
        arguments = f"encrypt --key {key} --in {source} --out version1.pmk"
        assert "cannot both" in pmkrsa.refusal(arguments, keys.read_bytes())
        with keys.open("rb") as file:
            assert "cannot both" in pmkrsa.refusal(arguments, None, stdin=file)


def test_no_output_reaches_the_key_set(pmkrsa, tmp_path):
    keys = tmp_path / "private.pem"
    with keys.open("rb") as reading, keys.open("ab") as adding:
        for key, out in itertools.product(PRIVATE_SET + STDIN[:2], PRIVATE_SET + STDOUT[:3]):
            reading.seek(0)
            arguments = f"decrypt --key {key} --in version1.pmk --out {out}"
            assert "the key set" in pmkrsa.refusal(arguments, None, stdin=reading, stdout=adding)


def test_no_output_feeds_the_input(pmkrsa, tmp_path):
    with (tmp_path / "version1.pmk").open("ab") as adding:
        for out in STDOUT:
            arguments = f"encrypt --key public.pem --in version1.pmk --out {out}"
            assert "into the input" in pmkrsa.refusal(arguments, stdout=adding)
    assert "into the input" in pmkrsa.refusal("encrypt --key public.pem --out /dev/stdin", b"a")


def test_a_descriptors_file_is_added_to_and_not_replaced(pmkrsa, tmp_path):
    plain = pmkrsa("decrypt --key private.pem --in version1.pmk")
    with (tmp_path / "log").open("wb", buffering=0) as log:
        for out in STDOUT:
            log.write(b"earlier")
            arguments = f"decrypt --key private.pem --in version1.pmk --out {out}"
            assert pmkrsa.attempt(arguments, stdout=log)[0] == 0
    assert (tmp_path / "log").read_bytes() == len(STDOUT) * (b"earlier" + plain)


def test_harmless_sharing_is_allowed(pmkrsa, tmp_path):
    keys = (tmp_path / "public.pem").read_bytes()
    for arguments in "--key public.pem --in public.pem", "--key - --in public.pem":
        assert pmkrsa("decrypt --key private.pem", pmkrsa(f"encrypt {arguments}", keys)) == keys
    pmkrsa("encrypt --key public.pem --in /dev/null --out /dev/null")
    ours, its = socket.socketpair()
    with ours, its:
        ours.sendall(b"both ways")
        ours.shutdown(socket.SHUT_WR)
        arguments = "encrypt --key public.pem --out /dev/fd/1"
        assert pmkrsa.attempt(arguments, None, stdin=its, stdout=its)[0] == 0
        assert pmkrsa("decrypt --key private.pem", ours.recv(10_000)) == b"both ways"


def test_a_closed_descriptor_is_an_error_and_not_another_file(pmkrsa):
    for closed, arguments, cause in [
        (0, "encrypt --key public.pem --out version1.pmk", "cannot read standard input"),
        (1, f"{KEYGEN} --out new --pubout -", "cannot write standard output"),
    ]:
        assert cause in pmkrsa.refusal(arguments, preexec_fn=lambda fd=closed: os.close(fd))
    assert "Too many levels" in pmkrsa.refusal("encrypt --key public.pem --out names/loop")
