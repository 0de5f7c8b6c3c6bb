"""Changes a state through RocksDB itself, as another release or an interrupted start would have."""

import ctypes
import ctypes.util
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

FAMILIES = (b"default", b"changes", b"chains", b"touched")

library, cause = ctypes.CDLL(ctypes.util.find_library("rocksdb")), c_char_p()


def call(function: str, *arguments: object) -> c_void_p:
    entry = getattr(library, f"rocksdb_{function}")
    entry.restype = c_void_p
    result = c_void_p(entry(*arguments))
    assert cause.value is None, f"{function}: {cause.value!r}"
    return result


def make_without_families(state: Path) -> None:
    state.mkdir(parents=True)
    options = call("options_create")
    call("options_set_create_if_missing", options, 1)
    call("close", call("open", options, bytes(state / "db"), byref(cause)))


@contextmanager
def opened(state: Path) -> Iterator[tuple[c_void_p, dict[bytes, c_void_p]]]:
    """The database, and its families by name."""
    count, options = len(FAMILIES), call("options_create")
    names, each, handles = (c_char_p * count)(*FAMILIES), (c_void_p * count)(*[options] * count), (c_void_p * count)()
    db = call("open_column_families", options, bytes(state / "db"), count, names, each, handles, byref(cause))
    yield db, {name: c_void_p(handle) for name, handle in zip(FAMILIES, handles, strict=True)}
    for handle in handles:
        call("column_family_handle_destroy", c_void_p(handle))
    call("close", db)


def read_document(state: Path, name: str) -> dict[str, object]:
    key, length = f"D{name}".encode(), c_size_t()
    with opened(state) as (db, _):
        stored = call("get", db, call("readoptions_create"), key, c_size_t(len(key)), byref(length), byref(cause))
        return dict(json.loads(ctypes.string_at(stored, length.value)))


def amend_document(state: Path, name: str, **members: object) -> None:
    write_document(state, name, read_document(state, name) | members)


def write_document(state: Path, name: str, document: dict[str, object]) -> None:
    key, text = f"D{name}".encode(), json.dumps(document).encode()
    with opened(state) as (db, _):
        call("put", db, call("writeoptions_create"), key, c_size_t(len(key)), text, c_size_t(len(text)), byref(cause))


def edit_changes(state: Path, edit: Callable[[bytes], bytes]) -> int:
    """Passes the record of each stored change through `edit`, and returns how many it altered."""

    def current(part: str) -> bytes:
        length = c_size_t()
        return ctypes.string_at(call(f"iter_{part}", cursor, byref(length)), length.value)

    altered = 0
    with opened(state) as (db, families):
        cursor = call("create_iterator_cf", db, call("readoptions_create"), families[b"changes"])
        call("iter_seek_to_first", cursor)
        while (call("iter_valid", cursor).value or 0) & 0xFF:  # It returns one byte.
            key, record = current("key"), edit(current("value"))
            if record != current("value"):
                sized = (key, c_size_t(len(key)), record, c_size_t(len(record)))
                call("put_cf", db, call("writeoptions_create"), families[b"changes"], *sized, byref(cause))
                altered += 1
            call("iter_next", cursor)
        call("iter_destroy", cursor)
    return altered
