"""ossl-gpu check on openssl.cnf, the service and the device."""

import os
import random
import re
import signal

import pytest
from operations import GOOD_CNF, as_root, attempt, edited, run
from programs import BUILD, IDLE_PROVIDER, Service, running_service

MODULE = f'module = "{BUILD / "gpu.so"}"'
GPU_SECTION = "[gpu_provider]\nactivate = 1\n"
# As a user might write it, with a query of its own and without the system's file.
OWN_CNF = f"""openssl_conf = openssl_init
config_diagnostics = 1
[openssl_init]
providers = providers
alg_section = algorithms
[providers]
default = default_provider
gpu = gpu_provider
[algorithms]
default_properties = ?provider=gpu
[default_provider]
activate = 1
{GPU_SECTION}{MODULE}
# offload = auto
"""


def test_the_signature_is_really_made_on_the_device(check, service):
    with service.doing(private=1):
        report = check()
    report.expect_offload()
    assert service.status()["device"] in report.text


def test_a_cpu_device_is_a_warning_and_strict_fails_on_warnings(check, service):
    report = check("--strict")
    is_cpu = service.status()["device_is_cpu"]
    assert report.has("warn", "is a CPU") == is_cpu
    assert report.status == is_cpu
    assert not check(OSSL_GPU_OFFLOAD="always").has("warn", "is a CPU")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GOOD_CNF.replace("\n", "\r\n"),
        GOOD_CNF.replace("[", "[ ").replace("]", " ]  # note").replace(" = ", "\t=\t").rstrip(),
        GOOD_CNF.replace("openssl_init", "start").replace("gpu_provider", "card"),
        edited(
            GOOD_CNF, ("\ngpu = ", "\n1.card = "), (GPU_SECTION, GPU_SECTION + "identity = gpu\n")
        ),
        "wanted = gpu\n" + edited(OWN_CNF, ("?provider=gpu", "? provider = \\\n${wanted}")),
        edited(OWN_CNF, ("?provider=gpu", "provider!=fips, ?ossl.gpu=yes")),
        edited(OWN_CNF, ("alg_section = algorithms", "")),
    ],
    ids=["windows", "spacing", "section-names", "identity", "variables", "query", "no-query"],
)
def test_files_are_read_as_people_write_them(check, text):
    check(cnf=text).expect_offload()


def test_includes_are_followed_and_missing_ones_named(check, tmp_path):
    head, tail = GOOD_CNF.split("[gpu_provider]")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/gpu.cnf").write_text(f"[gpu_provider]{tail}")
    check(cnf=f"{head}.include {tmp_path}/parts\n").expect_offload()
    check(cnf=f"{GOOD_CNF}.include gone.cnf\n").expect_only("warn", "gone.cnf", "absolute")
    check(OSSL_GPU_SYSTEM_CONF="/gone.cnf").expect_only("warn", "/gone.cnf", "its path")


def test_a_file_that_replaces_the_systems_is_pointed_out(check, tmp_path):
    system = tmp_path / "system.cnf"
    system.write_text("[req]\nx509_extensions = authority\n")
    check(OSSL_GPU_SYSTEM_CONF=system).expect_offload()
    report = check(cnf=OWN_CNF, OSSL_GPU_SYSTEM_CONF=system)
    report.expect_only("warn", "x509_extensions in [req]", f".include {system}")


def test_an_unknown_starting_section_is_given_the_line_that_it_needs(check, tmp_path):
    system = tmp_path / "system.cnf"
    system.write_text("openssl_conf = site\n[site]\n")
    line = "providers.gpu = gpu_providers"
    check(OSSL_GPU_SYSTEM_CONF=system).expect_only(
        "FAIL", "never reads", f'"{line}" at the end of [site]'
    )
    check(cnf=f"{GOOD_CNF}[site]\n{line}", OSSL_GPU_SYSTEM_CONF=system).expect_offload()


def test_fips_is_recognised(check, tmp_path):
    system = tmp_path / "system.cnf"
    system.write_text(
        "[openssl_init]\nproviders = list\n[list]\nfips = played\n"
        f"[played]\nactivate = 1\nmodule = {IDLE_PROVIDER}\n"
    )
    check(OSSL_GPU_SYSTEM_CONF=system).expect_only("FAIL", "FIPS is in use")
    report = check(cnf=OWN_CNF, OPENSSL_FORCE_FIPS_MODE="1")
    assert report.has("FAIL", "out of FIPS mode", "remove default_properties"), report.text


def test_a_setting_in_another_section_is_pointed_out(check):
    report = check(cnf=f"{GOOD_CNF}[req]\noffload = never\n")
    report.expect_only("warn", "offload is in [req]", "[gpu_provider]")


MISTAKES = {
    "no-openssl_conf": (("openssl_conf = openssl_init", ""), "never reads", 'add "openssl_conf'),
    "late-openssl_conf": (("openssl_conf =", "[ca]\nopenssl_conf ="), "inside [ca]", "move it"),
    "application-name": (("openssl_conf =", "nginx ="), "1.25.2", "write openssl_conf"),
    "no-init-section": (("[openssl_init]", "[opensl_init]"), "no section [openssl_init]", "add"),
    "no-providers": (("providers = providers", ""), "never reads", '"providers.gpu = providers"'),
    "not-listed": (("gpu = gpu_provider", ""), "not mentioned", "ossl-gpu-provider(7)"),
    "no-gpu-section": (("[gpu_provider]", "[gpu]"), "no section [gpu_provider]", "activate = 1"),
    "not-activated": ((GPU_SECTION, "[gpu_provider]\n"), "not activated", "activate = 1"),
    "wrong-path": ((MODULE, "module = /no/gpu.so"), "no module /no/gpu.so", str(BUILD / "gpu.so")),
    "not-a-module": ((MODULE, "module = /etc/passwd"), "invalid ELF header", "install"),
    "misspelt": (("# offload", "ofload"), 'inactive: unknown setting "ofload"', "[gpu_provider]"),
    "bad-value": (("# offload = auto", "offload = yes"), 'inactive: bad value "yes"', "correct"),
    "never": (("# offload = auto", "offload = never"), '"never"', "remove"),
    "no-default": (("default = default_provider", ""), "default provider is not", "[providers]"),
    "late-query": (("?provider=gpu", "?fips=no"), "replaces its preference", "?ossl.gpu=yes"),
    "other-query": (("?provider=gpu", "?provider=default"), "prefers another", "[algorithms]"),
    "mandatory": (("?provider=gpu", "provider=gpu"), "question mark", "?ossl.gpu=yes"),
    "mandatory-property": (("?provider=gpu", "ossl.gpu=yes"), "question mark", "?ossl.gpu=yes"),
    "fips": (("?provider=gpu", "?provider=gpu, fips=yes"), "fips=yes excludes", "remove"),
    "syntax": (("[providers]", "[providers"), "cannot parse", "line 6"),
    "other-module": (("[openssl_init]", "[openssl_init]\nssl_conf = gone"), "stops at", "correct"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_is_named_with_its_fix(check, name):
    change, finding, fix = MISTAKES[name]
    report = check(cnf=edited(OWN_CNF, change))
    report.expect_only("FAIL", finding, fix)
    assert report.has("ok", "signed on the device")


def test_activate_0_is_pointed_out(check):
    report = check(cnf=edited(GOOD_CNF, (GPU_SECTION, GPU_SECTION.replace("1", "0"))))
    assert ["activate = 1" in finding.fix for finding in report.problems()] == [True]


def test_unusable_files_are_explained(check, tmp_path):
    check(cnf=GOOD_CNF.encode("utf-16")).expect_only("FAIL", "UTF-16")
    check(cnf=GOOD_CNF.replace("\n", "\r")).expect_only("FAIL", "CR alone")
    check(cnf=OWN_CNF.replace("= ", "=\xa0", 1)).expect_only("FAIL", "[<no-break space>openssl")
    (tmp_path / "marked.cnf").write_text("\ufeff# The system's file\n")
    check(cnf=GOOD_CNF.encode(), OSSL_GPU_SYSTEM_CONF=tmp_path / "marked.cnf").expect_only(
        "FAIL", "byte-order mark"
    )
    check("--openssl-cnf", tmp_path).expect_only("FAIL", "Is a directory")
    os.mkfifo(tmp_path / "pipe.cnf")
    check("pipe.cnf").expect_only("FAIL", "a pipe")
    check("new\nok  line\033.cnf").expect_only("FAIL", r"new\x0aok  line\x1b.cnf: No such file")


def test_an_application_name_is_honoured(check):
    check("--app", "nginx", cnf=edited(OWN_CNF, ("openssl_conf =", "nginx ="))).expect_offload()
    check("--app", "x", cnf=f"x = algorithms\n{OWN_CNF}").expect_only("FAIL", "replaces")


def test_without_a_file_the_module_is_tried_by_name(check):
    report = check(OPENSSL_CONF="/dev/null")
    report.expect_only("warn", "only programs that ask for it")
    assert report.has("ok", "without openssl.cnf")


def test_variables_count_as_settings(check):
    check(OSSL_GPU_OFFLOAD="never").expect_only("FAIL", '"never"', "OSSL_GPU_OFFLOAD")
    check(OSSL_GPU_WAIT_FD="all").expect_only("FAIL", 'inactive: bad value "all"')


def test_a_lost_line_fails_or_openssl_still_offloads(check, service, certificates, tmp_path):
    lines = [line for line in OWN_CNF.splitlines() if line and not line.startswith("#")]
    sign = ["openssl", "dgst", "-sign", certificates / "rsa.pem", "-hex", os.devnull]
    settings = {"OSSL_GPU_SOCKET": service.socket, "OSSL_GPU_OFFLOAD": "always"}
    needless = [line for line in lines if re.match("config_|alg_|default_prop", line)]
    for lost in [*needless, *random.Random(5).sample(lines, 6)]:
        report = check(cnf="\n".join(line for line in lines if line != lost))
        before = service.work()
        attempt(*sign, OPENSSL_CONF=tmp_path / "openssl.cnf", **settings)
        assert (report.status == 0) == (lost in needless), report.text
        assert report.status != 0 or service.work() > before


def test_the_files_socket_is_the_one_asked(check, service):
    text = edited(GOOD_CNF, ("# socket = /path/to/socket", f"socket = {service.socket}"))
    check(cnf=text, OSSL_GPU_SOCKET=None).expect_offload()


def test_a_missing_service_is_named(check, tmp_path):
    report = check(OSSL_GPU_SOCKET=tmp_path / "socket")
    assert report.has("FAIL", "no service is running", "systemctl enable --now ossl-gpud")
    assert report.has("ok", "RSA goes to the gpu provider")
    assert report.status == 1


def test_a_service_starts_on_demand_where_a_program_would_start_one(check, service):
    socket = f"{service.socket}-on-demand"
    backend = service.status()["backend"]
    report = check(OSSL_GPU_SOCKET=socket, OSSL_GPU_AUTOSTART="yes", OSSL_GPU_BACKEND=backend)
    status = run(BUILD / "ossl-gpu", "status", "--interval", "0.01", "--socket", socket)
    os.kill(int(status.split("\npid")[1].split()[0]), signal.SIGTERM)
    report.expect_offload()
    assert report.has("ok", "started on demand")


def test_a_device_that_is_not_there_is_named(check, service):
    other = Service(service.status()["backend"], "--device", "99")
    try:
        assert not other.becomes_ready()
        report = check(OSSL_GPU_SOCKET=other.socket)
    finally:
        other.stop()
    assert report.has("FAIL", "no device 99", "--device"), report.text
    assert "signature" not in report.text


def test_device_picks_among_several(check, service, monkeypatch):
    """PoCL can offer two devices that have different names."""
    if not service.status()["device"].startswith("pthread"):
        pytest.skip("needs PoCL 3, whose devices are named after their drivers")
    monkeypatch.setenv("POCL_DEVICES", "basic pthread")
    names = set()
    for number in "01":
        with running_service("--device", number) as chosen, chosen.doing(private=1):
            check(OSSL_GPU_SOCKET=chosen.socket).expect_offload()
            names.add(chosen.status()["device"].split("-")[0])
    assert names == {"basic", "pthread"}


@as_root
def test_a_user_is_admitted_by_group(check):
    check("--user", "nobody").expect_offload()
    check("--user", "daemon").expect_only("FAIL", "no_service", "usermod -aG ossl-gpu daemon")
    check("--user", "no-such-user").expect_only("FAIL", "user no-such-user")


@pytest.mark.parametrize(
    "arguments",
    [["--ngnix", "x"], ["notes.txt"], ["a.cnf", "b.cnf"], ["nginx.conf", "a.cfg"], ["--pid", "0"]],
)
def test_wrong_arguments_are_refused(arguments):
    result = attempt(BUILD / "ossl-gpu", "check", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "ossl-gpu: " in result.stderr
