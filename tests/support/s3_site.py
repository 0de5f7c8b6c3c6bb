"""A site whose output and backups are in a bucket, which zipperd reaches through a faulty proxy."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pytest

from faulty_proxy import FaultyProxy, Record, Request, faulty_proxy
from harness import Row, Site, avro_rows
from s3_server import CREDENTIALS, S3Server

DELETED = 2  # the status of an entry in an Iceberg manifest


class S3Site(Site):
    """Its `out` is a mirror of the output, which the methods that read files bring up to date."""

    def __init__(self, folder: Path, store: S3Server, proxy: FaultyProxy, bucket: str = "") -> None:
        super().__init__(folder)
        self.store, self.proxy, self.bucket = store, proxy, bucket or store.new_bucket()
        self.prefix, self.out = "lake/out", folder / "mirror"

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}"

    def use_s3(self, backups: bool = False, direct: bool = False) -> None:
        """Points the config, as it stands, at the bucket."""
        text = re.sub(r'output_dir = ".*?";|^s3 = .*|backup = \{.*?\};', "", self.config.read_text(), flags=re.M)
        self.config.write_text(
            f'{text}\noutput_dir = "{self.url}";\n'
            f's3 = {{ endpoint = "{self.store.url if direct else self.proxy.url}"; }};\n'
            + (f'backup = {{ dir = "s3://{self.bucket}/backups"; keep = 2; }};\n' if backups else "")
        )

    def keys(self, below: str = "") -> list[str]:
        """The objects below a prefix of the output, by their paths in the output."""
        return sorted(key[len(self.prefix) + 1 :] for key in self.store.sizes(self.bucket, f"{self.prefix}/{below}"))

    def read(self, path: str) -> bytes:
        """Takes a path in the output, or a whole URL."""
        return self.store.get(self.bucket, f"{self.prefix}/{path.removeprefix(self.url + '/')}")

    def mirror(self, folder: str) -> None:
        shutil.rmtree(self.out / folder, ignore_errors=True)
        for key in self.keys(f"{folder}/"):
            (self.out / key).parent.mkdir(parents=True, exist_ok=True)
            try:
                (self.out / key).write_bytes(self.read(key))
            except self.store.client.exceptions.NoSuchKey as error:
                raise FileNotFoundError(key) from error

    def files(self, output: str = "zipper", table: str = "") -> set[Path]:
        self.mirror(f"{table or self.name}/{output}")
        return super().files(output, table)

    def rejected(self) -> list[Row]:
        self.mirror("_rejected")
        return super().rejected()

    def iceberg_metadata(self, output: str = "zipper") -> Row:
        """The version that the hint names."""
        folder = f"{self.name}/_iceberg/{output}/metadata"
        version = self.read(f"{folder}/version-hint.text").decode()
        return dict(json.loads(self.read(f"{folder}/v{version}.metadata.json")))

    def iceberg_files(self, output: str = "zipper") -> list[str]:
        metadata = self.iceberg_metadata(output)
        assert metadata["location"] == f"{self.url}/{self.name}/_iceberg/{output}"
        [current] = (each for each in metadata["snapshots"] if each["snapshot-id"] == metadata["current-snapshot-id"])
        return sorted(
            entry["data_file"]["file_path"]
            for manifest in avro_rows(self.read(current["manifest-list"]))
            for entry in avro_rows(self.read(manifest["manifest_path"]))
            if entry["status"] != DELETED
        )

    def iceberg_rows(self, output: str = "zipper") -> list[Row]:
        return [row for path in self.iceberg_files(output) for row in avro_rows(self.read(path))]

    def assert_tidy(self) -> None:
        """With retain_s = 0, _store holds just the current files, and every view shows those."""
        listed = sorted(self.call("files", self.name).stdout.splitlines())
        assert [f"{self.url}/{key}" for key in self.keys(f"{self.name}/_store/zipper/")] == listed
        assert self.iceberg_files() == listed
        self.call("verify")

    def requests_of(self, command: str, *args: Any) -> list[Record]:
        start = len(self.proxy.records)
        self.call(command, *args)
        return self.proxy.records[start:]


def is_put(request: Request, pattern: str) -> bool:
    """Whether it writes an object whose path matches the regular expression."""
    return request.method == "PUT" and re.search(pattern, unquote(request.target)) is not None


@contextmanager
def s3_site(folder: Path, store: S3Server) -> Iterator[S3Site]:
    with faulty_proxy(store.url) as proxy, pytest.MonkeyPatch.context() as patch:
        for name, value in CREDENTIALS.items():
            patch.setenv(name, value)
        site = S3Site(folder, store, proxy)
        try:
            yield site
        finally:
            site.stop_all()
