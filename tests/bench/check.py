"""Reads what a side wrote, and compares it with the truth."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import duck

from .places import AVRO_DIGEST, CORES
from .truth import COLUMNS, MODULUS, NULL, Digest


class WrongOutput(Exception):
    """A side's time would mean nothing."""


def require_equal(what: object, got: object, wanted: object) -> None:
    if got != wanted:
        raise WrongOutput(f"{what} has {got}, but the truth is {wanted}")


def files_under(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def check_avro(folder: Path, truth: Digest, has_status: bool = True) -> None:
    def digest(files: list[Path]) -> Digest:
        printed = subprocess.run([AVRO_DIGEST, *files], stdout=subprocess.PIPE, check=True).stdout
        return Digest(*map(int, printed.split()))

    by_size = sorted(files_under(folder), key=lambda path: path.stat().st_size)
    with ThreadPoolExecutor() as pool:
        got = sum(pool.map(digest, [by_size[core::CORES] for core in range(CORES)]), Digest())
    require_equal(folder, got, truth if has_status else replace(truth, history=0))


def digest_in_duckdb(source: str, *extensions: str) -> Digest:
    """`source` is a table function that reads the shop's zipper table."""
    text = ", ".join(f"coalesce({column}::VARCHAR, '{NULL}'), chr(9)" for column in COLUMNS)
    query = f"""
        SELECT count(*), sum(hash), coalesce(sum(hash) FILTER (zipper_status = 'history'), 0)
        FROM (SELECT md5_number_lower(concat({text})) AS hash, zipper_status FROM {source})"""
    with duck.connect(*extensions) as database:
        [(rows, total, history)] = database.execute(query).fetchall()
    return Digest(rows, total % MODULUS, history % MODULUS)


def check_parquet(folder: Path, truth: Digest) -> None:
    require_equal(folder, digest_in_duckdb(f"read_parquet('{folder}/*/*/*.parquet', hive_partitioning = true)"), truth)
