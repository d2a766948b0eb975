"""The module, its configuration, and how mistakes in it show."""

import re
import signal
import subprocess
from dataclasses import replace

import pytest
from programs import BUILD, SHIPPED_CONF

pytestmark = pytest.mark.usefixtures("plain_key")

SIGN = "dgst -sha256 -sign key.pem message"
SIGN_BY_NAME = "dgst -provider gpu -sha256 -sign key.pem message"


def configured(openssl, text):
    path = openssl.folder / "openssl.cnf"
    path.write_bytes(text.encode())
    return openssl.having(OPENSSL_CONF=path)


def with_lines(openssl, lines):
    """The gpu section is the last one in the shipped file."""
    return configured(openssl, f"{SHIPPED_CONF.read_text()}{lines}\n")


def binutils(*command):
    return subprocess.check_output([*command, BUILD / "gpu.so"], text=True)


def test_module_exports_one_symbol_and_needs_only_libcrypto_and_libc():
    assert binutils("nm", "-D", "--defined-only").split()[2::3] == ["OSSL_provider_init"]
    needed = set(re.findall(r"NEEDED.*\[(lib\w+)", binutils("readelf", "-d")))
    assert needed == {"libcrypto", "libc"}


@pytest.mark.parametrize("command", [SIGN, SIGN_BY_NAME])
def test_one_shot_command_starts_no_process_and_opens_no_socket(stock, service, command):
    confined = replace(stock, launcher=(BUILD / "tests" / "bin" / "confine",))
    confined = confined.having(OPENSSL_MODULES=BUILD)
    if command == SIGN:
        confined = confined.having(OPENSSL_CONF=SHIPPED_CONF)
    result = confined.attempt(command)
    assert (result.returncode, result.stdout, result.stderr) == (0, stock(SIGN), "")

    # The same command is stopped once it does connect, so the provider was in use.
    eager = confined.having(OSSL_GPU_OFFLOAD="always", OSSL_GPU_SOCKET=service.socket)
    assert eager.attempt(command).returncode == -signal.SIGSYS


def test_provider_option_needs_no_configuration(unconfigured, stock, service):
    with service.doing(private=1):
        assert unconfigured.having(OSSL_GPU_OFFLOAD="always")(SIGN_BY_NAME) == stock(SIGN)


def test_settings_come_from_the_file_and_the_environment_wins(stock, service):
    lines = f"module = {BUILD}/gpu.so\noffload = always\nautostart = no\nsocket = {service.socket}"
    openssl = with_lines(stock, lines)
    with service.doing(private=1):
        openssl(SIGN)
    with service.doing():
        openssl.having(OSSL_GPU_OFFLOAD="never")(SIGN)


def test_each_commented_default_is_accepted(gpu, service):
    text, changed = re.subn(r"(?m)^# (?!module)(\w+ = )", r"\1", SHIPPED_CONF.read_text())
    assert changed == 6
    with service.doing(private=1):
        assert configured(gpu, text.replace("\n", "\r\n")).attempt(SIGN).stderr == ""


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("ofload = always", '"ofload"'),
        ("quite_another_name = 1", '"quite_another_name"'),
        ("offload = sometimes", '"sometimes" for offload'),
        ("backend = %s%n", '"%s%n" for backend'),
        (f"socket = /{'x' * 200}", "for socket"),
        (".include extra.cnf", '"from_another_file"'),
        ("1.offload = never", '"1.offload"'),
        ("offload = sometimes\n[sometimes]", '"sometimes" for offload'),
        ("quite_another_name = gpu_fallback", '"quite_another_name"'),
        ("[gpu_providers]\n2.gpu = second\n[second]\nactivate = 1\nfar_off = 1", '"far_off"'),
    ],
)
def test_bad_setting_is_named_and_the_cpu_carries_on(gpu, stock, service, line, named):
    (gpu.folder / "extra.cnf").write_text("from_another_file = 1\n")
    openssl = with_lines(gpu, line)
    with service.doing():
        result = openssl.attempt(SIGN)
    assert result.stdout == stock(SIGN)
    assert result.stderr.startswith("OpenSSL error: ")
    assert named in result.stderr

    listing = openssl("list -providers -verbose").decode()
    assert "status: inactive" in listing
    assert named in listing


@pytest.mark.parametrize(
    "others",
    [
        "[always]",
        "[always]\noffload = never",
        "[site]\nmodule-filename = a\nprovider-name = b\nopenssl-version = c\noffload = never",
        "[default]\nother_program = start\n[start]\nproviders = list\n[list]\ngpu = its_own\n"
        "[its_own]\nactivate = 1\noffload = never",
    ],
)
def test_a_setting_is_applied_whatever_else_the_file_holds(unconfigured, service, others):
    with service.doing(private=1):
        assert with_lines(unconfigured, f"offload = always\n{others}").attempt(SIGN).stderr == ""


def test_a_second_section_for_the_provider_counts_too(unconfigured, service):
    lines = "[gpu_providers]\n2.gpu = second\n[second]\nactivate = 1\noffload = always"
    with service.doing(private=1):
        with_lines(unconfigured, lines)(SIGN)


def test_a_file_may_list_the_providers_and_set_the_query_itself(gpu, service):
    text = "openssl_conf = a\n[a]\nproviders = b\nalg_section = c\n[b]\ndefault = d\ngpu = d\n"
    with service.doing(private=1):
        configured(gpu, f"{text}[c]\ndefault_properties = ?provider=gpu\n[d]\nactivate = 1")(SIGN)


def test_bad_variable_is_named(unconfigured, gpu):
    result = unconfigured.having(OSSL_GPU_BACKEND="metal").attempt(SIGN_BY_NAME)
    assert result.returncode != 0
    assert re.search(r':error:.*"metal" for OSSL_GPU_BACKEND', result.stderr)
    assert (
        '"metal" for OSSL_GPU_BACKEND' in gpu.having(OSSL_GPU_BACKEND="metal").attempt(SIGN).stderr
    )


def test_listing_shows_a_working_setup(gpu):
    assert re.search(
        rb"gpu\s+name: ossl-gpu\s+version: \S+\s+status: active", gpu("list -providers")
    )
    assert re.search(rb"\bRSA\b.* @ gpu", gpu("list -signature-algorithms"))


def test_listing_shows_a_wrong_module_path(gpu):
    lost = gpu.having(OPENSSL_MODULES=gpu.folder)
    assert b"ossl-gpu" not in lost.attempt("list -providers").stdout
    assert str(gpu.folder / "gpu.so") in lost.attempt("list -providers -provider gpu").stderr


def test_listing_shows_a_missing_default_provider(gpu):
    openssl = configured(gpu, SHIPPED_CONF.read_text().replace("default = gpu_fallback", ""))
    assert b"the default provider is not active" in openssl("list -providers -verbose")


def test_a_mandatory_query_fails_the_first_digest(gpu):
    openssl = with_lines(
        gpu, "[openssl_init]\nalg_section = query\n[query]\ndefault_properties = provider=gpu"
    )
    result = openssl.attempt("dgst -sha256 message")
    assert result.returncode != 0
    assert "unsupported" in result.stderr
