"""The shipped files add the provider to a system's configuration, and change nothing else in it."""

import random
import re
import shutil
from pathlib import Path

import pytest
from programs import BUILD, IDLE_PROVIDER, ROOT, SHIPPED_CONF

pytestmark = pytest.mark.usefixtures("plain_key")

FRAGMENT = ROOT / "conf" / "gpu.cnf"
SIGN = "dgst -sha256 -sign key.pem message"
REQUESTS = """
[ req ]
distinguished_name = names
x509_extensions = authority
[ names ]
[ authority ]
basicConstraints = critical,CA:true
"""
POLICY = """
[ssl_sect]
system_default = site_policy
[site_policy]
CipherString = ECDHE+AESGCM
Ciphersuites = TLS_AES_256_GCM_SHA384
"""
START = "HOME = .\nopenssl_conf = openssl_init\nconfig_diagnostics = 1\n[openssl_init]\n"
LAYOUTS = {
    "debian": START + REQUESTS,
    "debian-upgraded": f"openssl_conf = default_conf\n{REQUESTS}{POLICY}"
    "[default_conf]\nssl_conf = ssl_sect\n",
    "ubuntu": f"{START}providers = provider_sect\nssl_conf = ssl_sect\n"
    f"[provider_sect]\ndefault = default_sect\n[default_sect]\n# activate = 1\n{REQUESTS}{POLICY}",
    "rhel": f"{START}providers = provider_sect\nssl_conf = ssl_module\n"
    "alg_section = evp_properties\n[evp_properties]\n"
    "[provider_sect]\ndefault = default_sect\n[default_sect]\nactivate = 1\n"
    "[ssl_module]\nsystem_default = crypto_policy\n"
    f"[crypto_policy]\n.include = FOLDER/policy.config\n{REQUESTS}",
    "no-modules": REQUESTS,
}
# As RHEL's does, this opens the starting section again, which moves alg_section to its end.
CRYPTO_POLICY = """CipherString = ECDHE+CHACHA20
[openssl_init]
alg_section = evp_properties
[evp_properties]
default_properties = ?fips=no
"""


@pytest.fixture
def modules(stock):
    """A module folder. Not every OpenSSL has a legacy provider."""
    folder = stock.folder / "modules"
    folder.mkdir()
    legacy = Path(stock("info -modulesdir").decode().strip()) / "legacy.so"
    shutil.copy(legacy if legacy.exists() else IDLE_PROVIDER, folder / "legacy.so")
    shutil.copy(IDLE_PROVIDER, folder / "fips.so")
    (folder / "gpu.so").symlink_to(BUILD / "gpu.so")
    return folder


@pytest.fixture
def system(gpu, modules):
    """Writes a system's file. Gives openssl under it alone, and under it and ours."""

    def write(text, shipped=SHIPPED_CONF):
        path, extended = gpu.folder / "system.cnf", gpu.folder / "extended.cnf"
        text = text.replace("FOLDER", str(gpu.folder))
        (gpu.folder / "policy.config").write_text(CRYPTO_POLICY)
        path.write_text(text)
        extended.write_text(f"{text}\n.include {shipped}\n")
        alone = gpu.having(OPENSSL_CONF=path, OPENSSL_MODULES=modules)
        if shipped == FRAGMENT:
            return alone, alone.having(OPENSSL_CONF=extended)
        return alone, alone.having(OPENSSL_CONF=shipped, OSSL_GPU_SYSTEM_CONF=path)

    return write


def behaviour(openssl):
    certificate = openssl.attempt("req -x509 -key key.pem -subj /CN=a -text -noout").stdout
    providers = re.findall(rb"(?m)^  (\w+)$", openssl("list -providers"))
    results = [openssl.attempt(command) for command in (SIGN, "md4 message", "ciphers -s")]
    return {
        "authority": b"CA:TRUE" in certificate,
        "providers": set(providers) - {b"gpu"},
        "results": [(result.returncode, result.stdout) for result in results],
    }


@pytest.mark.parametrize(
    ("layout", "shipped"),
    [(name, SHIPPED_CONF) for name in LAYOUTS] + [(name, FRAGMENT) for name in [*LAYOUTS][:-1]],
)
def test_a_distributions_settings_survive(system, service, stock, layout, shipped):
    alone, ours = system(LAYOUTS[layout], shipped)
    expected = behaviour(alone)
    assert expected["authority"]
    assert (alone("ciphers -s") == stock("ciphers -s")) == (layout in ("debian", "no-modules"))
    assert behaviour(ours) == expected
    with service.doing(private=1):
        assert ours.attempt(SIGN).stderr == ""


def test_this_machines_settings_survive(gpu, service):
    """Through the build's copy, which needs no variable to find that file or the module."""
    environment = {name: value for name, value in gpu.environment.items() if "CONF" not in name}
    del environment["OPENSSL_MODULES"]
    alone = type(gpu)(gpu.folder, environment)
    folder = alone("info -configdir").decode().strip()
    if f"= {folder}/openssl.cnf" not in (BUILD / "openssl.cnf").read_text():
        pytest.skip("the build is for another OpenSSL")
    ours = alone.having(OPENSSL_CONF=BUILD / "openssl.cnf")
    with service.doing(private=1):
        assert behaviour(ours) == behaviour(alone)


def layout_with(providers, query, init="openssl_init", order=(0, 1, 2)):
    lines = ["providers = list", "alg_section = algorithms", "ssl_conf = ssl_sect"]
    return "\n".join(
        [
            f"openssl_conf = {init}\n{REQUESTS}{POLICY}[{init}]",
            *(lines[index] for index in order),
            "[list]",
            *(f"{name} = active" for name in providers),
            "[active]\nactivate = 1\n[algorithms]",
            f"default_properties = {query}" if query else "",
        ]
    )


@pytest.mark.parametrize(
    ("providers", "query"),
    [
        (["fips", "base"], "fips=yes"),
        (["fips", "base"], ""),
        (["default", "fips", "base"], "fips=yes"),
        (["default", "fips"], "?fips=yes"),
        (["base"], ""),
        (["default"], "?provider=default"),
        (["default"], "ossl.gpu!=yes"),
    ],
)
def test_a_choice_of_fips_or_of_another_provider_stands(system, service, providers, query):
    alone, ours = system(layout_with(providers, query))
    with service.doing():
        assert behaviour(ours) == behaviour(alone)


def test_any_mix_of_providers_and_queries_survives(system, service):
    queries = ["", "provider!=legacy", "?provider!=fips", "-fips", "a.b!=\\'c \\$d \\# e\\'"]
    choices = random.Random(13)
    for query in queries * 2:
        providers = choices.choice([[], ["default"], ["legacy", "default"], ["default", "base"]])
        init = choices.choice(["openssl_init", "default_conf", "default_modules"])
        text = layout_with(providers, query, init, choices.sample(range(3), 3))
        text = choices.choice(["", ".pragma dollarid:on\n", ".pragma abspath:on\n"]) + text
        alone, ours = system(text, choices.choice([SHIPPED_CONF, FRAGMENT]))
        with service.doing(private=1):
            assert behaviour(ours) == behaviour(alone), text


def test_a_missing_module_or_a_bad_setting_costs_only_the_offload(system, modules, service):
    alone, ours = system(LAYOUTS["ubuntu"])
    with service.doing():
        assert behaviour(ours.having(OSSL_GPU_BACKEND="metal")) == behaviour(alone)
        (modules / "gpu.so").unlink()
        assert behaviour(ours) == behaviour(alone)


def test_an_unknown_starting_section_keeps_its_settings(system):
    alone, ours = system(layout_with([], "", init="site"))
    assert behaviour(ours) == behaviour(alone)


def test_a_system_file_that_leads_back_to_ours_is_read_to_its_end(system, service):
    expected = behaviour(system(LAYOUTS["ubuntu"])[0])
    _, ours = system(f"{LAYOUTS['ubuntu']}\n.include {SHIPPED_CONF}")
    with service.doing(private=1):
        assert behaviour(ours) == expected
    with service.doing(private=1):
        ours.having(OSSL_GPU_SYSTEM_CONF=SHIPPED_CONF)(SIGN)


@pytest.mark.parametrize("query", ["provider!=fips", "?provider!=fips", "-fips", "?fips=no"])
def test_a_programs_own_query_does_not_cancel_offload(gpu, service, query):
    with service.doing(private=1):
        gpu(f"pkeyutl -propquery {query} -sign -inkey key.pem -in message")


def test_both_files_add_the_same_lines():
    lines = FRAGMENT.read_text().split("\n\n", 1)[1]
    assert "[gpu_provider]" in lines
    assert SHIPPED_CONF.read_text().endswith(lines)
