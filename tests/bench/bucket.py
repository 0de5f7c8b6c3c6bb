"""A bucket of MinIO that holds an installation's output."""

import os

from s3_server import CREDENTIALS, S3Server

from .installation import Installation


class Bucket:
    def __init__(self, store: S3Server, endpoint: str = "") -> None:
        """zipperd goes through `endpoint`, if that is given."""
        os.environ.update(CREDENTIALS)
        self.store, self.name, self.endpoint = store, store.new_bucket(), endpoint or store.url
        self.url = f"s3://{self.name}"

    def take_output_of(self, zipperd: Installation) -> None:
        text = zipperd.config.read_text().replace('"var/out"', f'"{self.url}/out"')
        zipperd.config.write_text(f'{text}s3 = {{ endpoint = "{self.endpoint}"; }};\n')

    def move_to_disk(self, zipperd: Installation) -> None:
        """Downloads the folder to where the check looks for it, and empties the bucket."""
        for key in self.store.sizes(self.name):
            if key.startswith("out/orders/zipper/"):
                path = zipperd.folder / "var" / key
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.store.get(self.name, key))
            self.store.delete(self.name, key)
