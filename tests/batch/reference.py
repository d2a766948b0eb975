"""The file format as docs/pmkrsa.md gives it, in plain Python and with no code of pmkrsa's."""

import base64
import hashlib
import hmac
import os
import re
import secrets
import struct
from dataclasses import dataclass

SEGMENT_CHUNKS = 1024
HEADER_BYTES = 44
TAG_BYTES = 32


def der_items(data: bytes) -> list[bytes]:
    items = []
    while data:
        start = 2 + (data[1] & 0x7F if data[1] > 0x7F else 0)
        end = start + (int.from_bytes(data[2:start], "big") if start > 2 else data[1])
        items.append(data[start:end])
        data = data[end:]
    return items


def read_private_keys(text: str) -> list[tuple[int, int, int]]:
    """n, e and d of each PKCS#8 block."""
    keys = []
    for body in re.findall(r"BEGIN PRIVATE KEY-----([^-]+)", text):
        wrapped = der_items(der_items(base64.b64decode(body))[0])[2]
        n, e, d = (int.from_bytes(item, "big") for item in der_items(der_items(wrapped)[0])[1:4])
        keys.append((n, e, d))
    return keys


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def masked(data: bytes, seed: bytes) -> bytes:
    mask = b"".join(sha256(seed + struct.pack(">I", i)) for i in range(len(data) // 32 + 1))
    return bytes(a ^ b for a, b in zip(data, mask, strict=False))


@dataclass
class Format:
    keys: list[tuple[int, int, int]]

    def __post_init__(self) -> None:
        self.width = self.keys[0][0].bit_length() // 8
        self.chunk_bytes = self.width - 66
        self.preamble_bytes = HEADER_BYTES + 2 * self.width
        self.segment_bytes = SEGMENT_CHUNKS * 2 * self.width + TAG_BYTES
        public = b"".join(self.number(n) + e.to_bytes(8, "big") for n, e, _ in self.keys)
        self.header = struct.pack(">6sHHH", b"PMKRSA", 1, len(self.keys), 8 * self.width)
        self.header += sha256(public)

    def number(self, value: int) -> bytes:
        return value.to_bytes(self.width, "big")

    def label_hash(self, file_key: bytes, index: int) -> bytes:
        return sha256(sha256((file_key if index else b"") + self.header + struct.pack(">Q", index)))

    def seal_chunk(self, file_key: bytes, index: int, chunk: bytes) -> bytes:
        n, e, _ = self.keys[index % len(self.keys)]
        seed, r = os.urandom(32), secrets.randbelow(n)
        padded = (b"\1" + chunk).rjust(self.chunk_bytes + 1, b"\0")
        block = masked(self.label_hash(file_key, index) + padded, seed)
        m = int.from_bytes(masked(seed, block) + block, "big")
        return self.number(pow(m * r, e, n)) + self.number(pow(r, e, n))

    def open_chunk(self, file_key: bytes, index: int, pair: bytes) -> bytes:
        n, _, d = self.keys[index % len(self.keys)]
        star, of_r = (int.from_bytes(pair[at : at + self.width], "big") for at in (0, self.width))
        encoded = self.number(pow(star * pow(of_r, -1, n), d, n))
        block = masked(encoded[33:], masked(encoded[1:33], encoded[33:]))
        assert encoded[0] == 0
        assert block[:32] == self.label_hash(file_key, index)
        return block[block.index(1, 32) + 1 :]

    def pairs_of(self, sealed: bytes) -> list[bytes]:
        """The first pair, and then those of each segment."""
        pairs, size = [sealed[HEADER_BYTES : self.preamble_bytes]], 2 * self.width
        for start in range(self.preamble_bytes, len(sealed), self.segment_bytes):
            segment = sealed[start : start + self.segment_bytes][:-TAG_BYTES]
            pairs += [segment[at : at + size] for at in range(0, len(segment), size)]
        return pairs

    def assemble(self, file_key: bytes, pairs: list[bytes]) -> bytes:
        sealed = preamble = self.header + pairs[0]
        for number, start in enumerate(range(1, len(pairs) + 1, SEGMENT_CHUNKS)):
            own = pairs[start : start + SEGMENT_CHUNKS]
            place = struct.pack(">Q?", number, len(own) < SEGMENT_CHUNKS)
            body = b"".join(own)
            sealed += body + hmac.digest(file_key, preamble + place + body, "sha256")
        return sealed
