"""pmkrsa as people use it: key sets, files, terminals and mistakes."""

import os
import pty
import resource
import signal
import stat
import subprocess
import textwrap

import pytest
from operations import run
from programs import BUILD, FULL, PATIENCE, SHIPPED_CONF
from reference import read_private_keys

ENCRYPT = "encrypt --key public.pem"
DECRYPT = "decrypt --key private.pem"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("options", "keys", "bits"),
    [("--keys 2", 2, 2048), ("--keys 1 --bits 3072", 1, 3072)]
    + FULL * [("", 16, 2048)]
    + FULL * [(f"--keys 2 --bits {bits}", 2, bits) for bits in (4096, 6144, 8192)],
)
def test_generated_keys_work(pmkrsa, tmp_path, options, keys, bits):
    (tmp_path / "opened").write_text("readable by all")
    (tmp_path / "plain").write_bytes(os.urandom(3000))
    assert pmkrsa.attempt(f"keygen {options} --out k --pubout p", umask=0o022) == (0, b"", b"")
    moduli = {n for n, _, _ in read_private_keys((tmp_path / "k").read_text())}
    assert [n.bit_length() for n in moduli] == keys * [bits]
    assert (
        (tmp_path / "p")
        .read_text()
        .startswith(run("openssl", "pkey", "-pubout", "-in", tmp_path / "k"))
    )
    pmkrsa("encrypt --key p --in plain --out sealed")
    pmkrsa("decrypt --key k --in sealed --out opened")
    assert (tmp_path / "opened").read_bytes() == (tmp_path / "plain").read_bytes()
    assert [mode(tmp_path / name) for name in ("k", "opened", "p")] == [0o600, 0o600, 0o644]


def test_key_sets_as_people_save_them(pmkrsa, tmp_path):
    text = (tmp_path / "private.pem").read_text()
    blocks = [
        block + "-----END PRIVATE KEY-----\n"
        for block in text.split("-----END PRIVATE KEY-----\n")[:-1]
    ]
    older = b"".join(
        subprocess.check_output(["openssl", "pkey", "-traditional"], input=block.encode())
        for block in blocks
    )
    for variant in [
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        textwrap.indent(text, "  ").encode(),
        "".join(block.strip() for block in blocks).encode(),
        "".join(f"# clé {row}\n{block}\n" for row, block in enumerate(blocks)).encode(),
        older,
    ]:
        (tmp_path / "saved.pem").write_bytes(variant)
        assert len(pmkrsa("decrypt --key saved.pem --in version1.pmk")) == 768
    assert pmkrsa(DECRYPT, pmkrsa("encrypt --key private.pem", b"text")) == b"text"


def test_a_bad_key_set_is_named(pmkrsa, tmp_path):
    text = (tmp_path / "public.pem").read_text()
    protected = ["pkey", "-in", tmp_path / "private.pem", "-aes128", "-passout", "pass:word"]
    for keys, cause in [
        ("", "holds no PEM key"),
        (text[:-40], "key 3 of bad.pem lacks its BEGIN or END line"),
        (text[3:], "key 1 of bad.pem lacks its BEGIN or END line"),
        (text.replace("-----END PUBLIC KEY-----", "", 1), "key 1 of bad.pem is damaged"),
        (text.replace("MII", "M*I", 1), "key 1 of bad.pem is damaged"),
        (text + text, "key 4 of bad.pem repeats an earlier one"),
        (run("openssl", *protected), "has a passphrase"),
        (run("openssl", *protected, "-traditional"), "has a passphrase"),
        (run("openssl", "genrsa", "1024"), "2048 to 8192 bits"),
        (run("openssl", "genpkey", "-algorithm", "ed25519"), "is not an RSA"),
    ]:
        (tmp_path / "bad.pem").write_text(keys)
        assert cause in pmkrsa.refusal("encrypt --key bad.pem --out new")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give a command"),
        ("sign", 'no command "sign"'),
        ("encrypt", "needs --key"),
        ("encrypt --key", "--key needs a value"),
        (f"{ENCRYPT} --bits 4096", "does not take --bits"),
        (f"{ENCRYPT} --fast", "no option --fast"),
        (f"{ENCRYPT} file", 'unexpected argument "file"'),
        ("keygen --out k", "needs --out and --pubout"),
        ("keygen --keys 0 --out k --pubout p", "from 1 to 1024"),
        ("keygen --keys 1025 --out k --pubout p", "from 1 to 1024"),
        ("keygen --bits 1024 --out k --pubout p", "from 2048 to 8192"),
        ("keygen --bits 2048x --out k --pubout p", "from 2048 to 8192"),
        ("keygen --force=no --out k --pubout p", "--force takes no value"),
        (f"{ENCRYPT} --force", "does not take --force"),
        ("keygen --out k --pubout ./k", "the same file"),
        ("keygen --force --out private.pem --pubout absent/p", "cannot write absent/p: No such"),
        ("encrypt --key /dev/zero", "too large"),
        ("encrypt --key -", "cannot both"),
        (f"{ENCRYPT} --in absent --out new", "cannot read absent: No such"),
        (f"{ENCRYPT} --in . --out new", "cannot read .: Is a directory"),
        (f"{ENCRYPT} --out .", "cannot write .: Is a directory"),
        (f"{ENCRYPT} --out /dev/full", "No space"),
        ("decrypt --key public.pem --in version1.pmk", "needs the private set"),
        (f"{DECRYPT} --in version1.pmk --out ./private.pem", "would replace the key set"),
    ],
)
def test_a_mistake_is_named(pmkrsa, arguments, cause):
    assert cause in pmkrsa.refusal(arguments)


def test_keys_may_belong_to_the_provider(pmkrsa):
    pmkrsa.environment |= {"OPENSSL_CONF": str(SHIPPED_CONF), "OPENSSL_MODULES": str(BUILD)}
    # As for the provider's own tests.
    pmkrsa.environment["ASAN_OPTIONS"] = "intercept_tls_get_addr=0"
    assert pmkrsa(DECRYPT, pmkrsa(ENCRYPT, b"text")) == b"text"


def test_a_file_is_replaced_in_place_and_through_a_link(pmkrsa, tmp_path):
    (tmp_path / "file").write_text("text")
    (tmp_path / "link").symlink_to("file")
    pmkrsa(f"{ENCRYPT} --in file --out file")
    assert (tmp_path / "file").read_bytes().startswith(b"PMKRSA")
    pmkrsa(f"{DECRYPT} --in file --out link")
    assert (tmp_path / "file").read_text() == "text"
    assert (tmp_path / "link").is_symlink()


def test_a_failed_write_leaves_the_old_file(pmkrsa, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    (tmp_path / "old").write_text("text")
    assert "File too large" in pmkrsa.refusal(f"{ENCRYPT} --out old", bytes(9000), preexec_fn=limit)


def test_an_interrupted_run_leaves_nothing(pmkrsa):
    before = pmkrsa.files()
    with pmkrsa.start(f"{ENCRYPT} --out new", stdin=subprocess.PIPE) as process:
        process.stdin.write(bytes(500_000))
        process.stdin.flush()
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM
    assert pmkrsa.files() == before


def test_a_terminal_gets_progress_and_no_ciphertext(pmkrsa):
    screen, terminal = pty.openpty()
    assert pmkrsa.attempt(f"{DECRYPT} --in version1.pmk --out new", stderr=terminal)[0] == 0
    assert b"\rdecrypting: 0 MB, 0%" in os.read(screen, 1000)
    assert "terminal" in pmkrsa.refusal(ENCRYPT, stdout=terminal)
    os.close(screen)
    os.close(terminal)


@pytest.mark.skipif(not FULL, reason="needs OSSL_GPU_TEST_FULL")
def test_memory_does_not_follow_the_size(pmkrsa, tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(600_000_000)
    with pmkrsa.start(f"{ENCRYPT} --in large --out /dev/null") as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 512 * 1024
