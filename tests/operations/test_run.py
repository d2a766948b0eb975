"""`ossl-gpu run`: the program's configuration, its streams and signals, and the last line."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from operations import WORKER_GROUP, as_root, attempt, install, installed, installs, run
from programs import BUILD, PATIENCE, clean_environment, wait_for

RUN = [BUILD / "ossl-gpu", "run", "--"]
UNUSUAL = """openssl_conf = {0}
[{0}]
oid_section = oids
[oids]
own_name = 1.3.9999
"""
NODE = """const key = require('fs').readFileSync(process.argv[1]);
console.log(require('crypto').sign('sha256', Buffer.alloc(0), key).toString('hex'))"""


@pytest.fixture
def sign(certificates):
    return ["openssl", "dgst", "-sign", certificates / "rsa.pem", "-hex", os.devnull]


@pytest.fixture
def on_device(service, tmp_path):
    """Variables under which all work goes there, and temporary files to the test's folder."""
    return {"OSSL_GPU_SOCKET": service.socket, "OSSL_GPU_OFFLOAD": "always", "TMPDIR": tmp_path}


def test_it_counts_the_work_of_every_process_and_leaves_no_file(service, on_device, sign, tmp_path):
    with service.doing(private=2):
        result = attempt(*RUN, "sh", "-c", '"$@" && "$@"', "sh", *sign, **on_device)
    assert result.stdout == 2 * run(*sign)
    assert re.fullmatch("ossl-gpu: offloaded 2 private and 0 public .*\n", result.stderr)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("section", ["openssl_init", "rare"])
@pytest.mark.parametrize("nesting", [1, 2])
def test_the_programs_own_configuration_stays(service, on_device, sign, tmp_path, section, nesting):
    (tmp_path / "it's $mine #1.cnf").write_text(UNUSUAL.format(section))
    how = on_device | {"OPENSSL_CONF": "it's $mine #1.cnf", "cwd": tmp_path}
    script = 'cd / && openssl asn1parse -genstr OID:own_name && "$@"'
    with service.doing(private=1):
        assert "own_name" in run(*RUN * nesting, "sh", "-c", script, "sh", *sign, **how)


@pytest.mark.parametrize("original", [None, "", "/absent.cnf", BUILD / "openssl.cnf"])
def test_any_earlier_choice_of_file_works(service, on_device, sign, original):
    with service.doing(private=1):
        run(*RUN, *sign, **on_device, OPENSSL_CONF=original, OSSL_GPU_SYSTEM_CONF=None)


def test_a_file_that_cannot_be_included_stops_it(tmp_path):
    (tmp_path / "bad.cnf").write_text("[unclosed\n")
    result = attempt(*RUN, "echo", "ran", OPENSSL_CONF=tmp_path / "bad.cnf")
    assert (result.returncode, result.stdout) == (125, "")
    assert "bad.cnf" in result.stderr


def test_node_offloads(service, on_device, sign, certificates):
    with service.doing(private=1):
        output = run(*RUN, installed("node"), "-e", NODE, certificates / "rsa.pem", **on_device)
    assert output.strip() == run(*sign).split()[-1]


def test_it_asks_for_offload_under_a_seccomp_filter(on_device, sign):
    how = on_device | {"OSSL_GPU_OFFLOAD": None, "OSSL_GPU_SOCKET": None, "OSSL_GPU_LOG": "stderr"}
    log = attempt(*RUN, BUILD / "tests/bin/confine", *sign, **how).stderr
    assert '"reason": "small_load"' in log
    assert "sandboxed" not in log


@as_root
@installs
def test_a_program_that_changes_user_is_counted(service, on_device, sign, certificates):
    """From an installation, since the build may be closed to that user."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        install(BUILD, "--prefix", folder)
        sign[3] = shutil.copy(certificates / "rsa.pem", folder)
        nobody = ["setpriv", "--reuid=nobody", f"--regid={WORKER_GROUP}", "--clear-groups"]
        how = on_device | {"TMPDIR": folder}
        result = attempt(f"{folder}/bin/ossl-gpu", "run", *nobody, *sign, **how)
    assert result.stderr.startswith("ossl-gpu: offloaded 1 private"), result.stderr


@pytest.mark.parametrize(
    ("variables", "command", "words"),
    [
        ({}, ["true"], "no process loaded the provider"),
        ({}, ["openssl", "dgst", os.devnull], "no RSA or AES-256-CTR work"),
        ({"OSSL_GPU_OFFLOAD": "never"}, None, "offload is set to never"),
        ({"OSSL_GPU_OFFLOAD": None}, None, "OSSL_GPU_OFFLOAD=always"),
        ({"OSSL_GPU_SOCKET": f"@absent-{os.getpid()}"}, None, "(no_service)"),
        ({"OSSL_GPU_WAIT_FD": "sometimes"}, None, '"sometimes"'),
    ],
)
def test_it_says_why_nothing_was_offloaded(service, on_device, sign, variables, command, words):
    with service.doing():
        last = attempt(*RUN, *command or sign, **on_device | variables).stderr.splitlines()[-1]
    assert last.startswith("ossl-gpu: nothing was offloaded")
    assert words in last


def test_a_log_that_the_caller_names_is_kept_and_only_its_new_lines_count(
    on_device, sign, tmp_path
):
    for _ in range(2):
        result = attempt(*RUN, *sign, **on_device, OSSL_GPU_LOG=tmp_path / "log")
        assert "offloaded 1 private" in result.stderr
    assert (tmp_path / "log").read_text().count('"totals"') == 2


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -USR1 $$"], -signal.SIGUSR1),
        (["no-such-program"], 127),
        ([os.devnull], 126),
        ([], 2),
    ],
)
def test_it_ends_as_the_program_does(command, status):
    result = attempt(*RUN, *command)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR2"])
def test_streams_and_signals_reach_the_program(name):
    script = f'trap "exit 9" {name}; read line; echo "$line $1"; while :; do sleep 0.01; done'
    command = [*RUN, "sh", "-c", script, "sh", "--help"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=clean_environment(), bufsize=0, **pipes) as process:
        process.stdin.write(b"hello\n")
        assert process.stdout.readline() == b"hello --help\n"
        process.send_signal(getattr(signal, f"SIG{name}"))
        assert process.wait(PATIENCE) == 9


def test_a_daemon_keeps_its_configuration(service, on_device, sign, tmp_path):
    os.mkfifo(tmp_path / "go")
    script = '(read line <go; "$@" >signature; touch done) >/dev/null 2>&1 &'
    assert (
        "stays" in attempt(*RUN, "sh", "-c", script, "sh", *sign, cwd=tmp_path, **on_device).stderr
    )
    with service.doing(private=1):
        (tmp_path / "go").write_text("\n")
        wait_for((tmp_path / "done").exists, "the daemon")


# Prints each signal that it takes. Those from SIGRTMIN on are queued, so none can hide another.
LISTENER = """import os, signal, sys
numbers = [signal.SIGRTMIN, signal.SIGRTMIN + 1]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
exec(sys.argv[1])
print(os.getpid(), flush=True)
while True:
    print(signal.sigwait(numbers) - signal.SIGRTMIN, flush=True)"""


@contextmanager
def listening(first="pass"):
    """The wrapper, leading a group as a shell's job does, and the listener's id."""
    command = [*RUN, sys.executable, "-c", LISTENER, first]
    how = {"env": clean_environment(), "stdout": subprocess.PIPE, "preexec_fn": os.setpgrp}
    with subprocess.Popen(command, **how) as wrapper:
        try:
            listener = int(wrapper.stdout.readline())
            children = Path(f"/proc/{wrapper.pid}/task/{wrapper.pid}/children")
            wait_for(lambda: len(children.read_text().split()) == 2, "the witness")
            yield wrapper, listener
        finally:
            wrapper.terminate()
            wrapper.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("first", ["pass", "os.setsid()"])
def test_a_signal_arrives_once_whether_it_is_for_the_group_or_not(first):
    with listening(first) as (wrapper, _):
        for send in random.Random(7).choices([os.kill, os.killpg], k=12):
            send(wrapper.pid, signal.SIGRTMIN)
            assert wrapper.stdout.readline() == b"0\n"
            os.kill(wrapper.pid, signal.SIGRTMIN + 1)
            assert wrapper.stdout.readline() == b"1\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_both_stop_and_continue(send):
    def stopped():
        return [") T " in Path(f"/proc/{pid}/stat").read_text() for pid in (wrapper.pid, listener)]

    with listening() as (wrapper, listener):
        for _ in range(2):
            send(wrapper.pid, signal.SIGTSTP)
            wait_for(lambda: all(stopped()), "both to stop")
            send(wrapper.pid, signal.SIGCONT)
            wait_for(lambda: not any(stopped()), "both to continue")


def test_a_hostile_log_gives_one_short_plain_line():
    line = r'{"event": "not_loaded", "problem": "\033[2J\r%02000d"}\n'
    script = 'printf "$1" 0 >"$OSSL_GPU_LOG"; truncate --size 1T "$OSSL_GPU_LOG"'
    errors = attempt(*RUN, "sh", "-c", script, "sh", line).stderr
    assert re.fullmatch(r"ossl-gpu: [ -~]{300,500}very long log\)\n", errors), errors


@installs
def test_the_log_is_closed_to_others_unless_the_program_could_change_user():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        install(BUILD, "--prefix", folder)
        user = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []
        command = [f"{folder}/bin/ossl-gpu", "run", "sh", "-c", 'stat -c %a "$OSSL_GPU_LOG"']
        assert run(*user, *command, TMPDIR=None) == "600\n"
