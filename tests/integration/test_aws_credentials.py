"""Where the credentials, the region and the endpoint come from. Every server here is a stand-in on loopback."""

import re
import subprocess

import pytest

from aws_roles import AGENT_TOKEN, SECRET, aws_roles
from faulty_proxy import Reply, faulty_proxy
from harness import until

ROLE = "arn:aws:iam::123456789012:role/etl"
EMPTY_LISTING = Reply(200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")


class Account:
    """An empty bucket that notes how each request was signed, and a site with no credentials yet."""

    def __init__(self, site, roles, bucket, monkeypatch):
        self.site, self.roles, self.bucket, self.patch = site, roles, bucket, monkeypatch
        self.requests, self.refused_keys = [], set()
        bucket.plan = self.answer
        site.table()
        site.config.write_text(site.config.read_text().replace("var/out", "s3://lake/out"))
        (site.folder / ".aws").mkdir()
        self.set(
            HOME=site.folder,
            AWS_ENDPOINT_URL_S3=bucket.url,
            AWS_ENDPOINT_URL_STS=roles.url,
            AWS_EC2_METADATA_SERVICE_ENDPOINT=roles.url,
        )
        self.unset("AWS_EC2_METADATA_DISABLED", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE")

    def answer(self, request):
        key, region = re.search(r"Credential=(.*?)/\d+/(.*?)/s3/", request.headers["authorization"]).groups()
        self.requests.append({"key": key, "region": region, "target": request.target} | request.headers)
        return Reply(400, b"<Error><Code>ExpiredToken</Code></Error>") if key in self.refused_keys else EMPTY_LISTING

    def set(self, **variables):
        for name, value in variables.items():
            self.patch.setenv(name, str(value))

    def unset(self, *names):
        for name in names:
            self.patch.delenv(name)

    def write(self, name, text):
        path = self.site.folder / ".aws" / name
        path.write_text(text)
        return path

    def request(self):
        self.site.call("files", "t")
        return self.requests[-1]

    def failure(self):
        return self.site.call("files", "t", code=1).stderr

    def keep_polling(self) -> subprocess.Popen[bytes]:
        process = self.site.spawn("wait", "t", "2024-10-04", "--log-level", "debug")
        until(lambda: self.requests, "the first request")
        return process

    def wait_for_key(self, key):
        until(lambda: any(request["key"] == key for request in self.requests), f"a request signed by {key}")

    def log(self):
        return (self.site.folder / "command.log").read_text()


@pytest.fixture
def account(site, monkeypatch, closed_port):
    with aws_roles() as roles, faulty_proxy(f"http://{closed_port}") as bucket:
        yield Account(site, roles, bucket, monkeypatch)
        site.stop_all()


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key=secret\n"


def test_each_source_takes_precedence_over_the_later_ones(account):
    request = account.request()
    assert (request["key"], request["x-amz-security-token"]) == ("instance-1", "token-of-instance-1")

    account.set(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{account.roles.url}/agent",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=account.write("agent", f"{AGENT_TOKEN}\n"),
    )
    assert account.request()["key"] == "container-2"

    account.write("config", f"[default]\n{keys('in-config')}[profile etl]\n{keys('of-etl')}")
    assert account.request()["key"] == "in-config"
    account.write("credentials", f"# a comment\r\n[default]\r\n{keys('in-credentials')}")
    assert account.request()["key"] == "in-credentials"
    account.set(AWS_PROFILE="etl")
    assert account.request()["key"] == "of-etl"

    account.set(AWS_WEB_IDENTITY_TOKEN_FILE=account.write("jwt", "a.b+c\n"), AWS_ROLE_ARN=ROLE)
    assert account.request()["key"] == "AssumeRoleWithWebIdentity-3"
    [call] = account.roles.sts_calls
    assert (call["WebIdentityToken"], call["RoleArn"], call["Authorization"]) == ("a.b+c", ROLE, "")

    account.set(AWS_ACCESS_KEY_ID="in-environment", AWS_SECRET_ACCESS_KEY="secret", AWS_SESSION_TOKEN="session")
    request = account.request()
    assert (request["key"], request["x-amz-security-token"]) == ("in-environment", "session")


@pytest.mark.parametrize(
    ("source", "key"), [("source_profile = base", "of-base"), ("credential_source = Ec2InstanceMetadata", "instance-1")]
)
def test_a_profile_assumes_its_role(account, source, key):
    account.write(
        "config", f"[default]\nrole_arn = {ROLE}\nexternal_id = 7\n{source}\n[profile base]\n{keys('of-base')}"
    )
    assert account.request()["key"].startswith("AssumeRole-")
    [call] = account.roles.sts_calls
    assert call["ExternalId"] == "7" and re.search(f"Credential={key}/\\d+/us-east-1/sts/", call["Authorization"])


@pytest.mark.parametrize(
    ("variables", "config", "message"),
    [
        ({"AWS_EC2_METADATA_DISABLED": "true"}, "", "set AWS_ACCESS_KEY_ID"),
        ({"AWS_ACCESS_KEY_ID": "id"}, "", "must have both"),
        ({"AWS_PROFILE": "gone"}, "", 'the profile "gone": the shared files have no such profile'),
        ({"AWS_WEB_IDENTITY_TOKEN_FILE": "/missing", "AWS_ROLE_ARN": ROLE}, "", "/missing"),
        ({"AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://user@127.0.0.1:1/"}, "", "must use https"),
        ({}, "[default]\ncredential_process = true\n", "neither credential_process nor SSO"),
        ({}, f"[default]\nrole_arn = {ROLE}\nsource_profile = default\n", "leads back to it"),
    ],
)
def test_a_source_that_fails_is_named_and_no_later_one_is_used(account, variables, config, message):
    account.set(**variables)
    account.write("config", config)
    assert message in account.failure()
    assert account.roles.issued == account.requests == []


def test_a_refusal_by_sts_does_not_show_the_token(account):
    account.set(AWS_WEB_IDENTITY_TOKEN_FILE=account.write("jwt", "hunter2"), AWS_ROLE_ARN=ROLE)
    account.roles.is_down = True
    message = account.failure()
    assert f"STS did not grant the role {ROLE}: HTTP status 400, InvalidIdentityToken" in message
    assert "hunter2" not in message


def test_credentials_are_refreshed_with_the_latest_token_and_reach_no_log(account):
    account.roles.lifetime_s = 2
    account.set(AWS_WEB_IDENTITY_TOKEN_FILE=account.write("jwt", "first-jwt"), AWS_ROLE_ARN=ROLE)
    account.keep_polling()
    account.write("rotated", "second-jwt").replace(account.site.folder / ".aws/jwt")
    until(lambda: account.roles.sts_calls[-1]["WebIdentityToken"] == "second-jwt", "a refresh")
    account.wait_for_key("AssumeRoleWithWebIdentity-2")
    assert not re.search(f"{SECRET}|token-of|-jwt", account.log())


def test_credentials_that_are_refused_are_fetched_again(account):
    poller = account.keep_polling()
    account.refused_keys.add("instance-1")
    account.wait_for_key("instance-2")
    assert poller.poll() is None and "ExpiredToken" not in account.log()


def test_a_failed_refresh_keeps_the_credentials_that_have_not_expired(account):
    account.keep_polling()
    account.roles.is_down = True
    account.refused_keys.add("instance-1")
    until(lambda: "ExpiredToken" in account.log(), "the refusal")
    assert "cannot refresh the AWS credentials" in account.log()


def test_the_region_and_the_endpoint_come_from_the_same_places(account):
    url = account.bucket.url
    assert account.request()["region"] == "us-east-1"
    account.unset("AWS_ENDPOINT_URL_S3")
    profile = f"[default]\nregion = of-profile\nendpoint_url = {url}/profile\n"
    account.write("config", profile)
    request = account.request()
    assert request["region"] == "of-profile" and request["target"].startswith("/profile/lake?")

    account.write("config", f"{profile}services = own\n[services own]\ns3 =\n  endpoint_url = {url}/services/\n")
    account.set(AWS_DEFAULT_REGION="of-default")
    request = account.request()
    assert request["region"] == "of-default" and request["target"].startswith("/services/lake?")

    account.set(AWS_REGION="of-variable", AWS_ENDPOINT_URL=f"{url}/variable")
    request = account.request()
    assert request["region"] == "of-variable" and request["target"].startswith("/variable/lake?")

    # libcurl resolves every name below localhost to loopback.
    by_name = url.replace("127.0.0.1", "localhost")
    with account.site.config.open("a") as config:
        config.write(f's3 = {{ endpoint = "{by_name}"; region = "of-config"; path_style = false; }};')
    request = account.request()
    assert request["region"] == "of-config" and request["target"].startswith("/?")
    assert request["host"] == f"lake.{by_name.removeprefix('http://')}"
