"""ossl-gpu check --pid, on real processes. The check itself gets none of their settings."""

import json
import mmap
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from operations import GOOD_CNF, WORKER_GROUP, Report, as_root, attempt, edited, installed, run
from programs import BUILD, clean_environment, running_service, wait_for

# Loads openssl.cnf, changes as its arguments say, and then signs once for each line of input.
SIGNER = r"""
#include <grp.h>
#include <openssl/pem.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words)
{
    unsigned char signature[512], digest[32] = {0};
    unsigned length = 0;
    EVP_PKEY *key = PEM_read_PrivateKey(fopen(words[1], "r"), NULL, NULL, NULL);
    EVP_PKEY *also = NULL;
    for (int i = 2; i < count; i += 2) {
        int id = atoi(words[i + 1]);
        if (!strcmp(words[i], "also"))
            also = PEM_read_PrivateKey(fopen(words[i + 1], "r"), NULL, NULL, NULL);
        if ((!strcmp(words[i], "chroot") && chroot(words[i + 1])) ||
            (!strcmp(words[i], "group") && (setgroups(0, NULL) || setgid(id))) ||
            (!strcmp(words[i], "user") && setuid(id)))
            return 1;
    }
    while (puts("ready") >= 0 && fflush(stdout) == 0 && getchar() != EOF) {
#ifdef DIRECT
        RSA_sign(NID_sha256, digest, 32, signature, &length, EVP_PKEY_get1_RSA(key));
#else
        EVP_MD_CTX *context = EVP_MD_CTX_new();
        EVP_SignInit(context, EVP_sha256());
        EVP_SignFinal(context, signature, &length, key);
        if (also != NULL)
            EVP_SignFinal(context, signature, &length, also);
#endif
    }
}
"""


@pytest.fixture(scope="module")
def signers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signers")
    (folder / "signer.c").write_text(SIGNER)
    for name, options in [("evp", []), ("direct", ["-DDIRECT"]), ("static", ["-Wl,-Bstatic"])]:
        run("cc", "-w", "signer.c", "-o", name, *options, "-lcrypto", "-Wl,-Bdynamic", cwd=folder)
    return folder


class Signer:
    def __init__(self, process):
        self.process = process
        assert process.stdout.readline() == b"ready\n"

    def sign(self):
        self.process.stdin.write(b"\n")
        assert self.process.stdout.readline() == b"ready\n"

    def attempt(self, *options):
        return attempt(BUILD / "ossl-gpu", "check", "--pid", str(self.process.pid), *options)

    def check(self, *options):
        return Report(self.attempt(*options))


@pytest.fixture
def public():
    """A folder that other users can read, unlike tmp_path."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def start(signers, certificates, service, tmp_path, public):
    def start_signer(*changes, program="evp", launcher=(), cnf=GOOD_CNF, key=None, **variables):
        path = (public if "user" in changes else tmp_path) / "openssl.cnf"
        path.write_text(cnf)
        usual = {"OSSL_GPU_SOCKET": service.socket, "OSSL_GPU_OFFLOAD": "always"}
        usual |= {"OPENSSL_CONF": path, "OSSL_GPU_AUTOSTART": "no"}
        command = [*launcher, signers / program, key or certificates / "rsa.pem", *changes]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        environment = clean_environment(**usual | variables)
        process = subprocess.Popen(map(str, command), env=environment, cwd=tmp_path, **pipes)
        return Signer(processes.enter_context(process))

    with ExitStack() as processes:
        yield start_signer


def test_a_process_that_offloads_passes_and_the_service_has_seen_it(start, service):
    signer = start(OPENSSL_CONF="openssl.cnf")
    with service.doing(private=1):
        report = signer.check("--strict")
    report.expect_offload()
    assert report.has("ok", "has not seen it yet")
    signer.sign()
    signer.sign()
    assert signer.check().has("ok", "the device has done 2 of its private operations")
    status = run(BUILD / "ossl-gpu", "status", "--clients", "--json", "--socket", service.socket)
    (row,) = [row for row in json.loads(status)["client_list"] if row["pid"] == signer.process.pid]
    assert (row["uid"], row["program"], row["rsa_private_ops"]) == (os.geteuid(), "evp", 2)


WITH_GROUP = ["group", WORKER_GROUP, "user", 1]
PLACES = {
    "never": ({"OSSL_GPU_OFFLOAD": "never"}, [], '"never"', "OSSL_GPU_OFFLOAD"),
    "bad-variable": ({"OSSL_GPU_WAIT_FD": "all"}, [], "inactive", "correct"),
    "no-provider": ({"OPENSSL_CONF": os.devnull}, [], "has not loaded gpu.so", "ossl-gpu "),
    "other-socket": ({"OSSL_GPU_SOCKET": "gone"}, [], "no_service", "socket setting"),
    "direct": ({"program": "direct"}, [], "RSA_sign", "EVP"),
    "static": ({"program": "static"}, [], "own copy of OpenSSL", "system's OpenSSL"),
    "small-files": ({"launcher": ["prlimit", "--fsize=4096"]}, [], "no_resources", "file size"),
    "root:group": ({}, ["group", 1, "user", 1], "as user daemon", '"--group 1"'),
    "root:network": ({"launcher": ["unshare", "--net"]}, [], "no_service", "a path"),
    "root:users": ({"launcher": ["unshare", "--user"]}, [], "untrusted_service", "user namespace"),
}


@pytest.mark.parametrize("name", PLACES)
def test_a_process_that_really_stays_on_the_cpu_fails_with_the_cause(start, service, name):
    how, changes, finding, fix = PLACES[name]
    if name.startswith("root:") and attempt("unshare", "--net", "--user", "true").returncode:
        pytest.skip("cannot make namespaces")
    if name.startswith("root:") and os.geteuid() != 0:
        pytest.skip("only root can take another's place")
    signer = start(*changes, **how)
    with service.doing(private=0):
        signer.sign()
    signer.check().expect_only("FAIL", finding, fix)


@as_root
def test_the_advice_for_a_chroot_in_another_network_namespace_works(start, tmp_path_factory):
    sockets, root = tmp_path_factory.mktemp("s"), tmp_path_factory.mktemp("root")
    socket, inside = sockets / "socket", f"{root}{sockets}"
    script = f'mkdir -p {inside} && mount --bind {sockets} {inside} && exec "$@"'
    with running_service(socket=str(socket)) as own:
        how = {"launcher": ["unshare", "--net"], "OSSL_GPU_SOCKET": socket}
        report = start("chroot", root, **how).check()
        report.expect_only("FAIL", "no_service", f"bind-mount {sockets} at {inside}")
        how["launcher"] += ["--mount", "sh", "-c", script, "sh"]
        signer = start("chroot", root, **how)
        signer.check().expect_offload()
        with own.doing(private=1):
            signer.sign()


@as_root
def test_a_process_of_an_admitted_group_passes(start):
    start(*WITH_GROUP).check().expect_offload()


@as_root
def test_a_users_own_service_is_trusted_only_by_a_process_that_started_as_that_user(
    start, service, signers, certificates
):
    as_daemon = ["setpriv", "--reuid=1", "--regid=1", "--clear-groups"]
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        for file in [
            BUILD / "gpu.so",
            BUILD / "ossl-gpud",
            signers / "evp",
            certificates / "rsa.pem",
        ]:
            shutil.copy(file, folder)
        (folder / "own.cnf").write_text(edited(GOOD_CNF, (str(BUILD), name)))
        run("chown", "-R", "1", folder)
        socket = folder / "socket"
        command = [
            folder / "ossl-gpud",
            "--socket",
            socket,
            "--backend",
            service.status()["backend"],
        ]
        own = subprocess.Popen([*as_daemon, *command], env=clean_environment(HOME=folder))
        stack.enter_context(own)
        stack.callback(own.terminate)
        wait_for(socket.exists, "the socket")
        how = {"program": folder / "evp", "key": folder / "rsa.pem", "OSSL_GPU_SOCKET": socket}
        how["OPENSSL_CONF"] = folder / "own.cnf"
        start(launcher=as_daemon, **how).check().expect_offload()
        start("group", 1, "user", 1, **how).check().expect_only("FAIL", "untrusted", "service_user")


def test_a_key_that_the_device_cannot_take_is_found_by_what_the_service_saw(
    start, certificates, tmp_path
):
    key = tmp_path / "key.pem"
    as_der = ["-traditional", "-outform", "DER"]
    run("openssl", "genrsa", "-out", key, "2048")
    inconsistent = bytearray(subprocess.check_output(["openssl", "rsa", "-in", key, *as_der]))
    inconsistent[-1] ^= 1
    subprocess.run(
        ["openssl", "rsa", "-inform", "DER", "-out", key], input=inconsistent, check=True
    )
    signer = start(key=key)
    signer.sign()
    assert signer.check("--strict").status == 1
    signer = start("also", certificates / "rsa.pem", key=key)
    wait_for(lambda: signer.sign() or signer.check().has("warn", "key_refused", "genrsa"), "it")


def test_no_module_that_a_process_names_is_loaded(start, tmp_path):
    mark = tmp_path / "loaded"
    source = f'__attribute__((constructor)) void f(void) {{ creat("{mark}", 0600); }}'
    (tmp_path / "mark.c").write_text(source)
    run("cc", "-w", "-shared", "-fPIC", "mark.c", "-o", "mark.so", cwd=tmp_path)
    section = f"[gpu_providers]\nmark = mark\n[mark]\nactivate = 1\nmodule = {tmp_path}/mark.so\n"
    signer = start(cnf=GOOD_CNF + section)
    mark.unlink()
    assert signer.check().has("ok", "signed on the device")
    assert not mark.exists()


def test_a_pipe_in_a_processs_configuration_does_not_hold_up_the_check(start, tmp_path):
    signer = start()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "openssl.cnf").write_text(f"{GOOD_CNF}.include {tmp_path}/pipe\n")
    signer.check().expect_only("FAIL", "does not end", "ordinary files")


@as_root
def test_a_processs_configuration_is_read_with_its_own_ids(start, public):
    signer = start(*WITH_GROUP)
    (public / "secret").write_text("[gpu_provider]\noffload = hunter2\n")
    (public / "secret").chmod(0o600)
    (public / "openssl.cnf").write_text(f"{GOOD_CNF}.include {public}/secret\n")
    report = signer.check()
    assert report.has("warn", "Permission denied"), report.text
    assert "hunter2" not in report.text
    (public / "openssl.cnf").chmod(0o600)
    signer.check().expect_only("warn", "its settings may differ")


@as_root
def test_a_trial_keeps_no_descriptor_that_leads_out_of_the_processs_place(start, tmp_path):
    def trials_descriptors():
        for child in Path(f"/proc/{check.pid}/task/{check.pid}/children").read_text().split():
            with suppress(OSError):
                links = [str(each.readlink()) for each in Path(f"/proc/{child}/fd").iterdir()]
                if Path(f"/proc/{child}/root").resolve() == tmp_path and "socket:" in str(links):
                    held.extend(links)
        return held

    held, name = [], f"ossl-gpu-silent-{os.getpid()}"
    signer = start("chroot", tmp_path, OSSL_GPU_SOCKET=f"@{name}")
    command = [BUILD / "ossl-gpu", "check", "--pid", str(signer.process.pid)]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent:
        silent.bind(f"\0{name}")
        silent.listen()
        check = subprocess.Popen(command, env=clean_environment(), stdin=subprocess.DEVNULL)
        silent.accept()[0].close()
        wait_for(trials_descriptors, "the trial to wait for a service")
    check.wait()
    assert not [
        link for link in held if link[:4] in ("mnt:", "net:", "user") or Path(link).is_dir()
    ]


def test_files_that_differ_from_what_the_process_has_are_pointed_out(start, tmp_path):
    module = tmp_path / "gpu.so"
    module.write_bytes((BUILD / "gpu.so").read_bytes() + b"another build")
    other = start(cnf=edited(GOOD_CNF, (str(BUILD / "gpu.so"), str(module))))
    other.check().expect_only("warn", "not the same", "restart")
    signer = start()
    signer.check("--openssl-cnf", os.devnull).expect_only("warn", "not the file that was named")
    os.utime(tmp_path / "openssl.cnf", (time.time() + 10,) * 2)
    signer.check().expect_only("warn", "changed after", "restart")
    (tmp_path / "openssl.cnf").unlink()
    assert signer.check().has("warn", "its settings may differ")


def test_a_process_without_openssl_or_one_that_has_ended_fails():
    with subprocess.Popen([installed("cat")], stdin=subprocess.PIPE) as cat:
        command = [BUILD / "ossl-gpu", "check", "--pid", str(cat.pid)]
        Report(attempt(*command)).expect_only("FAIL", "has not loaded the system's OpenSSL")
    Report(attempt(*command)).expect_only("FAIL", "cannot look into")


def test_damaged_libraries_in_a_process_do_no_harm(tmp_path):
    original, chance = (BUILD / "gpu.so").read_bytes(), random.Random(16)
    with ExitStack() as mappings:
        for number in range(200):
            damaged = bytearray(original)
            for _ in range(40):
                # The header and the symbols come first, and the table of sections last.
                place = chance.choice([range(4, 64), range(4096), range(-2048, 0)])
                damaged[chance.choice(place)] = chance.choice([0, 8, 11, 0xFF])
            with (tmp_path / f"{number}.so").open("w+b", buffering=0) as file:
                file.write(damaged)
                mappings.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        report = Report(attempt(BUILD / "ossl-gpu", "check", "--pid", str(os.getpid())))
    assert (report.status, report.findings[0].subject) == (1, "process")


def test_json_has_the_same_findings_and_a_name_stays_text(start, signers):
    name = 'a"\nok) 1\\\u00e9'
    shutil.copy(signers / "evp", signers / name)
    signer = start(program=name, OSSL_GPU_OFFLOAD="never")
    result, report = signer.attempt("--json"), signer.check()
    parsed = json.loads(result.stdout)
    assert (result.returncode, parsed["passed"], parsed["failures"]) == (1, False, 1)
    assert parsed["findings"][0]["text"].startswith(f"{name} process ")
    assert [(f["level"], f["subject"], f["fix"]) for f in parsed["findings"]] == [
        (f.level.lower(), f.subject, f.fix) for f in report.findings
    ]
