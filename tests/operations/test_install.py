"""The installed tree and the .deb, always under a private root or prefix."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from operations import Report, as_root, attempt, installed, run
from programs import BUILD, FULL, ROOT, running_service

pytestmark = pytest.mark.skipif(
    not (BUILD / "cmake_install.cmake").exists(), reason="needs the folder that was built in"
)
UNIT = "lib/systemd/system/ossl-gpud.service"


def install(build, *options, **variables):
    """Naming the component keeps the record of a real installation from being overwritten."""
    run("cmake", "--install", build, "--component", "Unspecified", *options, **variables)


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
def package(tmp_path_factory):
    installed("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder)
    (deb,) = folder.glob("ossl-gpu_*.deb")
    return deb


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
    for program, *command in [["ossl-gpud"], ["ossl-gpu", "check"], ["ossl-gpu", "status"]]:
        (page,) = prefix.glob(f"share/man/man?/{program}.?")
        options = set(re.findall(r"--[\w-]+", run(prefix / "bin" / program, *command, "--help")))
        described = set(re.findall(r"--[\w-]+", page.read_text().replace("\\-", "-")))
        assert options - described <= {"--help", "--version"}
        assert len(options) > 2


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


def test_the_package_runs_the_main_job(package, tmp_path):
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    run_main_job(tmp_path / "root/usr", tmp_path / "root" / module_folder(), tmp_path)
    assert "\nExecStart=/usr/bin/ossl-gpud " in (tmp_path / "root/usr" / UNIT).read_text()
    assert (tmp_path / "root/usr" / UNIT).with_suffix(".socket").is_file()
    assert "libssl3" in run("dpkg-deb", "--field", package, "Depends")
    for entry in run("dpkg-deb", "--contents", package).splitlines():
        assert re.match(r"(l.{9}|[-d]rw.r-.r-.) root/root .* \./usr/", entry)


@as_root
def test_the_package_makes_its_account_and_leaves_nothing_else(package, tmp_path):
    installed("systemd-sysusers")
    root = tmp_path / "root"
    for folder in ["etc", "var/lib/dpkg"]:
        (root / folder).mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={tmp_path}/log", "--force-script-chrootless"]
    run(*dpkg, "--force-depends", "--install", package)
    assert re.search(r"^ossl-gpu:.*nologin$", (root / "etc/passwd").read_text(), re.M)
    assert re.search(r"^ossl-gpu:", (root / "etc/group").read_text(), re.M)
    assert not (root / "etc/ssl").exists()
    run(*dpkg, "--purge", "ossl-gpu")
    assert not (root / "usr").exists()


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
