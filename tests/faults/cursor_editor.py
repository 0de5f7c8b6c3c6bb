"""Changes how far a state has read a Kafka partition, as another release would have stored it."""

import ctypes
import io
import struct
from ctypes import byref, c_size_t
from pathlib import Path

import fastavro

from state_editor import call, cause, opened


def avro_long(number: int) -> bytes:
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, "long", number)
    return encoded.getvalue()


def replace_log_time(state: Path, topic: str, old: int, new: int) -> None:
    """Of the first table's cursor in partition 0. The times are in microseconds."""
    key, length = b"C" + struct.pack(">II", 1, 0) + topic.encode(), c_size_t()
    with opened(state) as (db, _):
        stored = call("get", db, call("readoptions_create"), key, c_size_t(len(key)), byref(length), byref(cause))
        record = ctypes.string_at(stored, length.value)
        assert record.endswith(avro_long(old)), record
        record = record.removesuffix(avro_long(old)) + avro_long(new)
        sized = (key, c_size_t(len(key)), record, c_size_t(len(record)))
        call("put", db, call("writeoptions_create"), *sized, byref(cause))
