"""The installed tree and the packages, always under a private root or prefix."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from operations import (
    Report,
    as_root,
    attempt,
    install,
    installed,
    installs,
    make_packages,
    run,
    write_files,
)
from programs import BUILD, FULL, ROOT, running_service

pytestmark = installs
UNIT = "lib/systemd/system/ossl-gpud.service"


def module_folder():
    return Path(run("openssl", "info", "-modulesdir").strip()).relative_to("/")


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


def run_main_job(prefix, modules, folder):
    """Signs with the system's openssl, using nothing but what was installed."""
    with running_service(folder=prefix / "bin") as service:
        how = {
            "cwd": folder,
            "OPENSSL_CONF": prefix / "share/ossl-gpu/openssl.cnf",
            "OPENSSL_MODULES": modules,
            "OSSL_GPU_SOCKET": service.socket,
            "OSSL_GPU_OFFLOAD": "always",
        }
        run("openssl", "genrsa", "-out", "key.pem", cwd=folder)
        sign = ["openssl", "dgst", "-sign", "key.pem", "-hex", os.devnull]
        assert run(*sign, **how) == run(*sign, cwd=folder)
        assert json.loads(run(prefix / "bin/ossl-gpu", "status", "--json", **how))["batches"] == 1
        Report(attempt(prefix / "bin/ossl-gpu", "check", **how)).expect_offload()
    system = run("openssl", "info", "-configdir").strip()
    assert f" = {system}/openssl.cnf\n" in how["OPENSSL_CONF"].read_text()
    assert (prefix / "share/ossl-gpu/gpu.cnf").is_file()
    assert (modules / "ossl-gpud").resolve() == (prefix / "bin/ossl-gpud").resolve()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Under a private root too, where any file that strayed from the prefix would show."""
    root = tmp_path_factory.mktemp("root")
    install(BUILD, "--prefix", "/opt/gpu", DESTDIR=root)
    assert {path.parts[:2] for path in files_in(root)} == {("opt", "gpu")}
    return root / "opt/gpu"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return make_packages(tmp_path_factory.mktemp("packages"))


def test_a_system_prefix_uses_openssls_module_folder(tmp_path):
    install(BUILD, "--prefix", "/usr/local", DESTDIR=tmp_path)
    assert (tmp_path / module_folder() / "gpu.so").is_file()
    assert "\nExecStart=/usr/local/bin/ossl-gpud " in (tmp_path / "usr/local" / UNIT).read_text()
    assert {path.parts[0] for path in files_in(tmp_path)} == {"usr"}


def test_a_private_prefix_runs_the_main_job(prefix, tmp_path):
    run_main_job(prefix, next(prefix.glob("lib*/**/ossl-modules")), tmp_path)


def search_paths(folder):
    """The folders in which each linked file under this one has the loader look."""
    found = {}
    for parent, folders, names in os.walk(folder):
        # Other builds, and other people's programs that the tests use.
        folders[:] = [
            name
            for name in folders
            if not re.match("servers$|openssl|CMakeFiles$", name)
            and not Path(parent, name, "CMakeCache.txt").exists()
        ]
        for path in (Path(parent, name) for name in names):
            if path.is_file():
                with path.open("rb") as file:
                    if file.read(4) != b"\x7fELF":
                        continue
                lists = re.findall(r"\(R(?:UN)?PATH\).*?\[(.*)\]", run("readelf", "-d", path))
                found[path] = [entry for text in lists for entry in text.split(":")]
    return found


def test_no_library_is_looked_for_in_the_current_folder(prefix):
    for folder in BUILD, prefix:
        found = search_paths(folder)
        assert {"gpu.so", "ossl-gpu", "ossl-gpud", "libosslgpu.so"} <= {path.name for path in found}
        for path, entries in found.items():
            assert all(re.match(r"/|\$ORIGIN(/|$)", entry) for entry in entries), (path, entries)


def test_a_planted_library_is_not_loaded(tmp_path):
    for name in "libcrypto.so.3", "libc.so.6":
        (tmp_path / name).write_text("not a library")
    for program in "ossl-gpu", "ossl-gpud", "pmkrsa":
        assert "Usage" in run(BUILD / program, "--help", cwd=tmp_path)


def test_programs_build_against_the_library(prefix, tmp_path):
    (tmp_path / "use.c").write_text(
        "#include <osslgpu.h>\n"
        "int main(void) { ossl_gpu *gpu; return ossl_gpu_open(NULL, &gpu) != OSSL_GPU_OK; }\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(use C)\n"
        "find_package(ossl-gpu 0.1 REQUIRED)\n"
        "add_executable(use use.c)\ntarget_link_libraries(use ossl-gpu::osslgpu)\n"
    )
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    run(tmp_path / "build/use")

    folder = next(prefix.glob("lib*/**/pkgconfig"))
    flags = run(installed("pkg-config"), "--cflags", "--libs", "osslgpu", PKG_CONFIG_PATH=folder)
    run("cc", "use.c", *flags.split(), cwd=tmp_path)
    run(tmp_path / "a.out", LD_LIBRARY_PATH=folder.parent)


def test_the_manual_has_every_option(prefix):
    commands = [["ossl-gpu", name] for name in ("check", "status", "enable")]
    for program, *command in [["ossl-gpud"], *commands]:
        (page,) = prefix.glob(f"share/man/man?/{program}.?")
        options = set(re.findall(r"--[\w-]+", run(prefix / "bin" / program, *command, "--help")))
        described = set(re.findall(r"--[\w-]+", page.read_text().replace("\\-", "-")))
        assert options - described <= {"--help", "--version"}
        assert len(options) > 1


def test_the_unit_is_valid_and_confined(tmp_path):
    analyze = installed("systemd-analyze")
    install(BUILD, "--prefix", tmp_path / "a prefix")
    unit = shutil.copy(tmp_path / "a prefix" / UNIT, tmp_path)
    socket = shutil.copy((tmp_path / "a prefix" / UNIT).with_suffix(".socket"), tmp_path)
    result = attempt(analyze, "verify", "--man=no", unit, socket)
    assert result.returncode == 0, result.stderr
    assert "ossl-gpud" not in result.stderr
    report = run(analyze, "security", "--offline=true", "--threshold=15", unit)
    # Its ExecStartPre= commands make device files.
    assert "char-nvidia*:rwm" in report
    assert "potentially has access to hardware devices" in report


def field(package, name):
    return run("dpkg-deb", "--field", package, name)


def test_the_packages_run_the_main_job(packages, tmp_path):
    root = tmp_path / "root"
    for name in "ossl-gpu-provider", "ossl-gpu":
        run("dpkg-deb", "--extract", packages[name], root)
    run_main_job(root / "usr", root / module_folder(), tmp_path)
    assert "\nExecStart=/usr/bin/ossl-gpud " in (root / "usr" / UNIT).read_text()
    assert (root / "usr" / UNIT).with_suffix(".socket").is_file()
    for package in packages.values():
        for entry in run("dpkg-deb", "--contents", package).splitlines():
            assert re.match(r"(l.{9}|[-d]rw.r-.r-.) root/root .* \./usr/", entry)


def test_the_provider_alone_loads_and_needs_only_openssl(packages, tmp_path):
    provider = packages["ossl-gpu-provider"]
    run("dpkg-deb", "--extract", provider, tmp_path)
    needs = {each.split()[0] for each in field(provider, "Depends").split(",")}
    assert needs in ({"libc6", "libssl3"}, {"libc6", "libssl3t64"})
    assert not [path for path in files_in(tmp_path) if re.search("systemd|bin/", str(path))]
    how = {
        "OPENSSL_CONF": tmp_path / "usr/share/ossl-gpu/openssl.cnf",
        "OPENSSL_MODULES": tmp_path / module_folder(),
    }
    assert "ossl-gpu" in run("openssl", "list", "-providers", **how)
    assert "osslgpu.h" in run("dpkg-deb", "--contents", packages["ossl-gpu-dev"])


def test_the_nginx_module_is_tied_to_its_nginx(packages):
    module = packages.get("libnginx-mod-ssl-gpu") or pytest.skip("the module was not built")
    version = attempt(installed("nginx"), "-v").stderr.split("/")[1].split()[0]
    assert re.search(f"nginx-abi-{version}|nginx .<< {version}", field(module, "Depends"))


def dpkg_in(root):
    installed("systemd-sysusers")
    for folder in ["etc", "var/lib/dpkg"]:
        (root / folder).mkdir(parents=True)
    options = [f"--root={root}", f"--log={root}.log", "--force-script-chrootless"]
    return lambda *arguments: run("dpkg", *options, "--force-depends", *arguments)


@as_root
def test_the_packages_make_their_account_and_leave_nothing_else(packages, tmp_path):
    root = tmp_path / "root"
    dpkg = dpkg_in(root)
    dpkg("--install", *packages.values())
    assert re.search(r"^ossl-gpu:.*nologin$", (root / "etc/passwd").read_text(), re.M)
    assert re.search(r"^ossl-gpu:", (root / "etc/group").read_text(), re.M)
    assert not (root / "etc/ssl").exists()
    dpkg("--purge", *packages)
    assert not (root / "usr").exists()


@as_root
def test_the_packages_take_over_from_the_single_one_of_the_first_version(packages, tmp_path):
    old, root = tmp_path / "old", tmp_path / "root"
    for package in packages.values():
        run("dpkg-deb", "--extract", package, old)
    expected = files_in(old)
    control = (
        "Package: ossl-gpu\nVersion: 0.1.0\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    )
    write_files(old, {"DEBIAN/control": control})
    run("dpkg-deb", "-Znone", "--build", old)
    dpkg = dpkg_in(root)
    dpkg("--install", old.with_suffix(".deb"))
    # The others come first, which is the harder order.
    dpkg("--auto-deconfigure", "--install", *sorted(packages.values()))
    assert files_in(root) >= expected
    assert "ossl-gpu-provider:" in dpkg("--search", "gpu.so")
    assert dpkg("--verify") == ""


@pytest.mark.skipif(not FULL, reason="takes a while; set OSSL_GPU_TEST_FULL")
def test_lintian_misses_only_what_the_owner_must_supply(packages):
    report = attempt(installed("lintian"), *packages.values()).stdout
    assert set(re.findall(r"^E: \S+ (\S+)", report, re.M)) == {
        "malformed-contact",
        "no-copyright-file",
    }, report


@pytest.mark.skipif(not FULL, reason="builds everything again; set OSSL_GPU_TEST_FULL")
def test_a_build_from_a_clone_runs_the_main_job(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("the sources are not a git repository")
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run(installed("git"), "clone", "--depth=1", ROOT.as_uri(), clone)
    run("cmake", "-S", clone, "-B", clone / "build", "-DOSSL_GPU_CUDA=OFF")
    run("cmake", "--build", clone / "build", "--parallel", str(len(os.sched_getaffinity(0))))
    install(clone / "build", "--prefix", prefix)
    shutil.rmtree(clone)
    run_main_job(prefix, next(prefix.glob("lib*/**/ossl-modules")), tmp_path)
