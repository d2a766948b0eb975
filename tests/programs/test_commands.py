"""openssl's commands behave as without the provider, for every kind of key."""

import re

import pytest

pytestmark = pytest.mark.usefixtures("service")


def visible(result):
    """All that a user sees of a command, without the thread's number before each error."""
    return result.returncode, result.stdout, re.sub(r"(?m)^[0-9A-F]+:error", "", result.stderr)


def same(gpu, stock, arguments, text=b""):
    result = gpu.attempt(arguments, text)
    assert visible(result) == visible(stock.attempt(arguments, text))
    return result


def test_genpkey_and_pkey(gpu, stock, key):
    gpu(f"genpkey {key.recipe} -aes128 -pass pass:secret -out new.pem")
    for options in ["-check -text", "-pubout -outform DER", "-text_pub -noout"]:
        assert same(gpu, stock, f"pkey -in new.pem -passin pass:secret {options}").returncode == 0
    assert same(gpu, stock, "pkey -in new.pem -passin pass:wrong").returncode != 0


def test_req_x509_and_verify(gpu, stock, key, service, tmp_path):
    with service.doing(2 * key.private, 2 * key.public):
        gpu("req -new -key key.pem -subj /CN=leaf -out request.pem")
        # Without a file of extensions, OpenSSL 4 takes them from the top of openssl.cnf.
        authority = "-CA cert.pem -CAkey key.pem -extfile /dev/null"
        gpu(f"x509 -req -in request.pem {authority} -out leaf.pem")
        verdict = same(gpu, stock, "verify -CAfile cert.pem leaf.pem")
    assert verdict.stdout == b"leaf.pem: OK\n"
    assert same(gpu, stock, "req -in request.pem -verify -text").returncode == 0

    forged = bytearray(stock("x509 -in leaf.pem -outform DER"))
    forged[-5] ^= 1
    (tmp_path / "forged.pem").write_bytes(stock("x509 -inform DER", bytes(forged)))
    assert same(gpu, stock, "verify -CAfile cert.pem forged.pem").returncode != 0


def test_req_with_a_new_key(gpu, stock, service):
    with service.doing(private=1):
        gpu("req -x509 -newkey rsa:2048 -noenc -keyout new.pem -subj /CN=new -out new.crt")
    stock("verify -check_ss_sig -CAfile new.crt new.crt")
    assert stock("x509 -in new.crt -pubkey -noout") == stock("pkey -in new.pem -pubout")


def test_dgst(gpu, stock, key, service):
    check = "dgst -sha256 -verify public.pem -signature signature"
    with service.doing(key.private, key.public):
        gpu("dgst -sha256 -sign key.pem -out signature message")
        assert same(gpu, stock, f"{check} message").stdout == b"Verified OK\n"
    assert same(gpu, stock, f"{check} cert.pem").returncode != 0


def test_pkeyutl_signs(gpu, stock, key, service):
    sign = "pkeyutl -sign -inkey key.pem -rawin -digest sha384 -in message -out signature"
    check = "pkeyutl -verify -pubin -inkey public.pem -rawin -digest sha384 -sigfile signature"
    with service.doing(key.private, key.public):
        gpu(sign)
        assert same(gpu, stock, f"{check} -in message").returncode == 0


@pytest.mark.parametrize("padding", ["pkcs1", "oaep"])
def test_pkeyutl_encrypts(gpu, stock, key, service, padding):
    encrypt = f"pkeyutl -encrypt -pubin -inkey public.pem -pkeyopt rsa_padding_mode:{padding}"
    decrypt = f"pkeyutl -decrypt -inkey key.pem -pkeyopt rsa_padding_mode:{padding}"
    if key.name in ("pss", "ec"):
        assert same(gpu, stock, encrypt, b"secret").returncode != 0
        return
    with service.doing(key.private, key.public):
        assert same(gpu, stock, decrypt, gpu(encrypt, b"secret")).stdout == b"secret"
    assert same(gpu, stock, decrypt, b"\xff" * 256).returncode != 0
    assert same(gpu, stock, encrypt, b"long" * 64).returncode != 0


def test_pkcs12(gpu, stock, key):
    gpu("pkcs12 -export -inkey key.pem -in cert.pem -passout pass:secret -out bundle")
    opened = same(gpu, stock, "pkcs12 -in bundle -passin pass:secret -noenc").stdout
    assert stock("pkey", opened) == stock("pkey -in key.pem")


def test_cms_signs(gpu, stock, key, service, tmp_path):
    padding = "-keyopt rsa_padding_mode:pss" if key.name == "pss" else ""
    with service.doing(key.private, key.public):
        gpu(f"cms -sign -binary -signer cert.pem -inkey key.pem {padding} -in message -out signed")
        result = same(gpu, stock, "cms -verify -binary -CAfile cert.pem -in signed")
    assert result.stdout == (tmp_path / "message").read_bytes()


@pytest.mark.parametrize("padding", ["pkcs1", "oaep"])
def test_cms_encrypts(gpu, stock, key, service, padding):
    option = "" if key.name == "ec" else f"-keyopt rsa_padding_mode:{padding}"
    encrypt = f"cms -encrypt -binary -aes128 -recip cert.pem {option}"
    if key.name == "pss":
        assert same(gpu, stock, encrypt, b"secret").returncode != 0
        return
    with service.doing(key.private, key.public):
        sealed = gpu(encrypt, b"secret")
        assert (
            same(gpu, stock, "cms -decrypt -recip cert.pem -inkey key.pem", sealed).stdout
            == b"secret"
        )


@pytest.mark.usefixtures("plain_key")
@pytest.mark.parametrize(
    "conversion",
    ["pkey -outform DER", "rsa -traditional", "rsa -traditional -aes128 -passout pass:secret"],
)
def test_every_form_of_key_file_reaches_the_device(gpu, stock, service, conversion):
    stock(f"{conversion} -in key.pem -out converted")
    with service.doing(private=1):
        signature = gpu("dgst -sha256 -passin pass:secret -sign converted message")
    assert signature == stock("dgst -sha256 -sign key.pem message")
