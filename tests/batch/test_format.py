"""What pmkrsa writes, and what it refuses to read."""

import os
import random
import subprocess

import pytest
from programs import FULL, PATIENCE, running_service
from reference import HEADER_BYTES, SEGMENT_CHUNKS, TAG_BYTES

ENCRYPT = "encrypt --key public.pem"
DECRYPT = "decrypt --key private.pem"
REFUSAL = (
    "pmkrsa: cannot decrypt: the key set is wrong, or the input is changed, incomplete or not a"
    " version 1 pmkrsa file\n"
)
CHUNK = 190
SEGMENT = SEGMENT_CHUNKS * CHUNK


def data(length):
    return random.Random(length).randbytes(length)


def test_a_version_1_file_opens(pmkrsa):
    assert pmkrsa(f"{DECRYPT} --in version1.pmk") == bytes(range(256)) * 3


@pytest.mark.parametrize(
    "length",
    [0, 1, CHUNK, CHUNK + 1, 7 * CHUNK - 1, SEGMENT - 1]
    + FULL * [SEGMENT - CHUNK, SEGMENT, SEGMENT + 1, 30 * SEGMENT + 5],
)
def test_round_trip_through_pipes(pmkrsa, length):
    assert pmkrsa(DECRYPT, pmkrsa(ENCRYPT, data(length))) == data(length)


@pytest.mark.parametrize("length", [0, SEGMENT - CHUNK, SEGMENT, 5 * SEGMENT + 200])
def test_files_are_as_documented(pmkrsa, layout, length):
    plain = data(length)
    sealed = pmkrsa(ENCRYPT, plain)
    pairs = layout.pairs_of(sealed)
    file_key = layout.open_chunk(b"", 0, pairs[0])
    assert len(pairs) == 1 + -(-length // CHUNK)
    assert layout.assemble(file_key, pairs) == sealed
    for index in {1, 1024, 1025, len(pairs) - 1} & set(range(1, len(pairs))):
        chunk = plain[(index - 1) * CHUNK : index * CHUNK]
        assert layout.open_chunk(file_key, index, pairs[index]) == chunk


def test_every_mask_and_file_key_is_fresh(pmkrsa, layout):
    files = [layout.pairs_of(pmkrsa(ENCRYPT, bytes(3 * SEGMENT))) for _ in range(2)]
    masks = [pair[layout.width :] for pairs in files for pair in pairs]
    assert len(set(masks)) == len(masks)
    assert len({layout.open_chunk(b"", 0, pairs[0]) for pairs in files}) == 2


def test_the_device_does_the_work(pmkrsa):
    plain = data(3 * SEGMENT if FULL else 40 * CHUNK)
    operations = 2 * (1 + len(plain) // CHUNK)
    with running_service() as service:
        pmkrsa.environment |= {"OSSL_GPU_SOCKET": service.socket, "OSSL_GPU_OFFLOAD": "always"}
        assert pmkrsa(DECRYPT, pmkrsa(ENCRYPT, plain)) == plain
        assert service.work() == (operations, operations)


def test_every_kind_of_damage_gives_one_error(pmkrsa, layout):
    sealed = pmkrsa(ENCRYPT, data(4 * CHUNK))
    start, size = layout.preamble_bytes, 2 * layout.width
    first, *pairs = layout.pairs_of(sealed)
    preamble, tag = sealed[:start], sealed[-TAG_BYTES:]
    places = [0, 7, 9, 10, 20, HEADER_BYTES + 9, start - 1, start + 9, start + 300, len(sealed) - 1]
    damaged = [sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in places]
    damaged += [sealed[:at] for at in (0, 5, HEADER_BYTES, start, start + size + TAG_BYTES, -1)]
    damaged += [
        sealed + b"\0",
        sealed + bytes(size),
        sealed + sealed,
        preamble + b"".join([pairs[3], *pairs[1:3], pairs[0]]) + tag,
        preamble + b"".join(pairs[:-1]) + tag,
        layout.header + bytes(size) + sealed[start:],
        layout.header + b"\xff" * size + sealed[start:],
        layout.header + first + pmkrsa(ENCRYPT, data(4 * CHUNK))[start:],
    ]
    (pmkrsa.folder / "kept").write_text("as it was")
    for number, text in enumerate(damaged):
        out = ["--out kept", "--out new", ""][number % 3]
        assert pmkrsa.refusal(f"{DECRYPT} {out}", text) == REFUSAL, number


def test_a_wrong_key_set_gives_the_same_error(pmkrsa):
    sealed = pmkrsa(ENCRYPT, b"")
    mark = "-----BEGIN"
    a, b, c = (mark + key for key in (pmkrsa.folder / "private.pem").read_text().split(mark)[1:])
    for keys in [a + b, a + c + b, b + a + c]:
        (pmkrsa.folder / "other.pem").write_text(keys)
        assert pmkrsa.refusal("decrypt --key other.pem --out new", sealed) == REFUSAL


def test_chunks_cannot_be_put_behind_another_first_chunk(pmkrsa, layout):
    """Anyone can make a first chunk and the tags for its key; only the labels stand in the way."""
    _, *stolen = layout.pairs_of(pmkrsa(ENCRYPT, data(3 * CHUNK)))
    key = os.urandom(32)
    first = layout.seal_chunk(key, 0, key)
    own = [layout.seal_chunk(key, index, data(CHUNK)) for index in range(1, 5)]
    assert pmkrsa(DECRYPT, layout.assemble(key, [first, *own])) == 4 * data(CHUNK)
    for pairs in [
        stolen,
        [own[0], stolen[1], own[2]],
        [own[3], *own[1:3], own[0]],
        [own[0], own[1][: layout.width] + bytes(layout.width)],
        [layout.seal_chunk(key, 1, b"short"), own[1]],
    ]:
        assert pmkrsa.refusal(DECRYPT, layout.assemble(key, [first, *pairs])) == REFUSAL
    short_key = layout.seal_chunk(key, 0, key[:31])
    assert pmkrsa.refusal(DECRYPT, layout.assemble(key[:31], [short_key])) == REFUSAL


def test_segments_keep_their_order_and_their_end(pmkrsa, layout):
    plain = data(2 * SEGMENT + 1)
    sealed = pmkrsa(ENCRYPT, plain)
    start, size = layout.preamble_bytes, layout.segment_bytes
    one, two, last = (sealed[at : at + size] for at in range(start, len(sealed), size))
    assert pmkrsa.refusal(DECRYPT, sealed[:start] + two + one + last) == REFUSAL
    assert pmkrsa.refusal(DECRYPT, sealed[:start] + last) == REFUSAL
    assert pmkrsa.refusal(f"{DECRYPT} --out new", sealed[:start] + one) == REFUSAL
    # A pipe has had the segments before the fault, and not a byte more.
    changed = sealed[:start] + one + two[:-1] + bytes([two[-1] ^ 1]) + last
    assert pmkrsa.attempt(DECRYPT, changed) == (1, plain[:SEGMENT], REFUSAL.encode())


def test_a_fault_ends_the_run_while_the_input_is_open(pmkrsa, layout):
    preamble = pmkrsa(ENCRYPT, b"")[: layout.preamble_bytes]
    with pmkrsa.start(DECRYPT, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdin.write(preamble + bytes(layout.segment_bytes))
        process.stdin.flush()
        assert process.wait(PATIENCE) == 1
