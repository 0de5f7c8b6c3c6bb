"""Decodes every file below some folders, to show what is still on disk.

It ignores what any manifest, delete file or tombstone says: a deleted row and an overwritten entry count too.
"""

from __future__ import annotations

import base64
import binascii
import json
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cramjam

from data_files import file_rows, is_parquet

SST_MAGIC = struct.pack("<Q", 0x88E241B785F4CFF7)
SST_FOOTER_BYTES, BLOCK_TRAILER_BYTES = 53, 5
LOG_BLOCK_BYTES, LOG_HEADER_BYTES = 32768, 7
TWO_LEVEL_INDEX, KEY_TRAILER_BYTES = 2, 8
PACK_SUFFIX, TAG_WORDS = re.compile(rb"\xff{8}\0.{7}\0{16}\Z", re.DOTALL), 4


def remains(*folders: Path) -> Iterator[tuple[Path, bytes]]:
    """Each file, with its bytes as they are and with all that it decodes to."""
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            try:
                content = path.read_bytes() if path.is_file() else None
            except FileNotFoundError:  # a running service has just deleted it
                continue
            if content is not None:
                yield path, b"\n".join([content, *decoded(path.name, content)])


def holders(needles: Iterable[str | bytes], *folders: Path) -> list[Path]:
    """The files that hold any of these texts or bytes."""
    wanted = [needle.encode() if isinstance(needle, str) else needle for needle in needles]
    return [path for path, content in remains(*folders) if any(needle in content for needle in wanted)]


def long_forms(number: int) -> list[bytes]:
    """A long as text, as a row key, as an Avro value and as a bound. Only a large one is unmistakable."""
    zigzag, avro = number << 1 ^ number >> 63, bytearray()
    while zigzag >= 0x80:
        avro.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return [b"%d" % number, struct.pack(">Q", number + 2**63), bytes([*avro, zigzag]), struct.pack("<q", number)]


def decoded(name: str, content: bytes) -> Iterator[bytes]:
    if content.endswith(SST_MAGIC):
        yield from sst_entries(content)
    elif content.startswith(b"Obj\x01") or is_parquet(content):
        yield from leaves(file_rows(content))
    elif re.fullmatch(r"MANIFEST-\d+|\d+\.log", name):
        for record in log_records(content):
            yield from (record, *logged_packs(record))
    elif content.startswith((b"{", b"[")):
        yield from json_leaves(content)
    else:
        assert not content or not name.endswith((".sst", ".avro", ".parquet")), f"{name} is cut short"


def json_leaves(content: bytes) -> Iterator[bytes]:
    """Of one document, or else of each line that is one."""
    try:
        yield from leaves(json.loads(content))
    except ValueError:
        if b"\n" in content:
            for line in content.splitlines():
                yield from json_leaves(line)


def leaves(value: Any) -> Iterator[bytes]:
    """Text is also taken as hex, as base64 and as JSON, if it can be."""
    if isinstance(value, dict):
        yield from leaves(list(value.items()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from leaves(each)
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, str):
        text = value.encode(errors="replace")
        yield text
        if text.startswith((b"{", b"[")):
            yield from json_leaves(text)
        if re.fullmatch(rb"([0-9a-fA-F]{2})+", text):
            yield binascii.unhexlify(text)
        if re.fullmatch(rb"[A-Za-z0-9+/]{2,}={0,2}", text) and len(text) % 4 == 0:
            yield base64.b64decode(text)
    else:
        yield str(value).encode()


def log_records(content: bytes) -> Iterator[bytes]:
    """A write-ahead log and a MANIFEST are not compressed, but a record may be cut into fragments."""
    record = b""
    for start in range(0, len(content), LOG_BLOCK_BYTES):
        block, at = content[start : start + LOG_BLOCK_BYTES], 0
        while at + LOG_HEADER_BYTES <= len(block):
            length, kind = struct.unpack_from("<HB", block, at + 4)
            assert kind <= 4, f"a log has a fragment of the unknown kind {kind}"
            at += LOG_HEADER_BYTES + length
            record += block[at - length : at]
            if kind in (1, 4):
                yield record
                record = b""
    yield record


class Scan:
    def __init__(self, content: bytes) -> None:
        self.content, self.at = content, 0

    def take(self, count: int) -> bytes:
        self.at += count
        return self.content[self.at - count : self.at]

    def number(self) -> int:
        value = shift = 0
        while True:
            [byte] = self.take(1)
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def signed(self) -> int:
        value = self.number()
        return value >> 1 ^ -(value & 1)

    def sized(self) -> bytes:
        return self.take(self.signed())

    def handle(self) -> tuple[int, int]:
        return self.number(), self.number()


def read_block(content: bytes, handle: tuple[int, int]) -> bytes:
    """Without the list of restart points that ends it."""
    offset, size = handle
    block, compression = content[offset : offset + size], content[offset + size]
    if compression == 1:
        block = bytes(cramjam.snappy.decompress_raw(block))
    elif compression == 4:
        scan = Scan(block)
        length = scan.number()
        block = bytes(cramjam.lz4.decompress_block(block[scan.at :], output_len=length))
    else:
        assert compression == 0, f"a block has the unknown compression {compression}"
    [restarts] = struct.unpack("<I", block[-4:])
    return block[: -4 * (restarts + 1)]


def block_entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    scan, key = Scan(block), b""
    while scan.at < len(block):
        shared, own, value_bytes = scan.number(), scan.number(), scan.number()
        key = key[:shared] + scan.take(own)
        yield key, scan.take(value_bytes)


def index_entries(block: bytes) -> Iterator[tuple[bytes, tuple[int, int]]]:
    """An entry that shares a part of its key has only the difference in size from the block before."""
    scan, key, offset, size = Scan(block), b"", 0, 0
    while scan.at < len(block):
        shared, own = scan.number(), scan.number()
        key = key[:shared] + scan.take(own)
        if shared == 0:
            offset, size = scan.handle()
        else:
            offset, size = offset + size + BLOCK_TRAILER_BYTES, size + scan.signed()
        yield key, (offset, size)


def pack_records(key: bytes, value: bytes) -> Iterator[bytes]:
    """The records of a pack of changes, whose deltas may have a value only in pieces."""
    if not value or not PACK_SUFFIX.search(key):
        return
    pack, count, record = Scan(value), 0, b""
    tags = Scan(pack.sized())
    while tags.at < len(tags.content):
        tags.number()
        count += 1
    for left in reversed(range(count // TAG_WORDS)):
        stored = pack.sized() if left else value[pack.at :]
        old, delta = record, Scan(stored)
        record = delta.sized() if old else stored
        while old and delta.at < len(stored):
            length, start = delta.signed(), len(record) + delta.signed()
            record += old[start : start + length] + delta.sized()
        yield record


def logged_packs(batch: bytes) -> Iterator[bytes]:
    """In a write batch, a value follows its key, with its size in front."""
    for suffix in re.finditer(PACK_SUFFIX.pattern.removesuffix(rb"\Z"), batch, re.DOTALL):
        scan = Scan(batch[suffix.end() :])
        with suppress(ValueError):  # The key of a deletion has no value after it.
            yield from pack_records(suffix[0], scan.take(scan.number()))


def sst_entries(content: bytes) -> Iterator[bytes]:
    """The keys of the index, the range deletions, and every key and value."""
    footer = Scan(content[-SST_FOOTER_BYTES + 1 :])
    meta = {name: Scan(value).handle() for name, value in block_entries(read_block(content, footer.handle()))}
    properties = dict(block_entries(read_block(content, meta[b"rocksdb.properties"])))
    assert properties[b"rocksdb.index.value.is.delta.encoded"] == b"\x01"
    handles = [footer.handle()]
    for _ in range(2 if properties[b"rocksdb.block.based.table.index.type"][0] == TWO_LEVEL_INDEX else 1):
        index = [entry for handle in handles for entry in index_entries(read_block(content, handle))]
        yield from (key for key, _ in index)
        handles = [handle for _, handle in index]
    if b"rocksdb.range_del" in meta:
        handles.append(meta[b"rocksdb.range_del"])
    entries = [entry for handle in handles for entry in block_entries(read_block(content, handle))]
    assert len(entries) == Scan(properties[b"rocksdb.num.entries"]).number(), "some entries were not read"
    for key, value in entries:
        yield from (key, value, *pack_records(key[:-KEY_TRAILER_BYTES], value))
