"""A server of the S3 interface, as the tests see it through boto3."""

import uuid
from typing import Any

import boto3
from botocore.config import Config

KEY_ID, SECRET, REGION = "zipperd-test", "not-a-real/secret+key", "us-east-1"
# The environment in which zipperd, or any other client of AWS, finds them.
CREDENTIALS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}


class S3Server:
    def __init__(self, url: str) -> None:
        self.url = url
        config = Config(s3={"addressing_style": "path"}, proxies={})
        self.client: Any = boto3.Session(KEY_ID, SECRET, region_name=REGION).client(
            "s3", endpoint_url=url, config=config
        )

    def new_bucket(self) -> str:
        name = f"test-{uuid.uuid4().hex}"
        self.client.create_bucket(Bucket=name)
        return name

    def sizes(self, bucket: str, prefix: str = "") -> dict[str, int]:
        """The size of each object below the prefix, by its whole key."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return {entry["Key"]: entry["Size"] for page in pages for entry in page.get("Contents", [])}

    def get(self, bucket: str, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=bucket, Key=key)["Body"].read())

    def put(self, bucket: str, key: str, contents: bytes) -> None:
        self.client.put_object(Bucket=bucket, Key=key, Body=contents)

    def delete(self, bucket: str, key: str) -> None:
        self.client.delete_object(Bucket=bucket, Key=key)

    def unfinished_uploads(self, bucket: str) -> list[str]:
        return [upload["Key"] for upload in self.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])]
