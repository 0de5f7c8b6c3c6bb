"""What needs no real REST catalog: the settings, authentication, and a catalog that hangs or misbehaves.

tests/e2e/test_rest_catalog.py has the commits themselves.
"""

import hashlib
import hmac
import json
import re
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from faulty_proxy import Reply, faulty_proxy
from harness import insert, table_text, until
from problem_list import messages

SECRET = "s3cr&t=+"


def as_reply(status, body):
    return Reply(status, json.dumps(body).encode())


def refusal(status, message):
    return as_reply(status, {"error": {"message": message, "type": "Exception", "code": status}})


class ForgetfulCatalog:
    """It has no tables, and answers each commit as if it had created one."""

    def __init__(self, url):
        self.url, self.requests, self.config = url, [], {"defaults": {}, "overrides": {}}
        self.intercept = lambda _: None

    def __call__(self, request):
        self.requests.append(request)
        if reply := self.intercept(request):
            return reply
        if "/v1/config" in request.target:
            return as_reply(200, self.config)
        if request.method == "GET":
            return refusal(404, "not found")
        updates = json.loads(request.body).get("updates", [])
        lists = {"schemas": "schema", "partition-specs": "spec"}
        metadata = {name: [update[kind] for update in updates if kind in update] for name, kind in lists.items()}
        return as_reply(200, {"metadata": metadata | {"current-schema-id": 0, "default-spec-id": 0}})

    def setting(self, more=""):
        return f'catalog = {{ type = "rest"; uri = "{self.url}/api/"; namespace = "dw"; {more} }};'

    def commits(self):
        return [request for request in self.requests if request.method == "POST" and "/tables/" in request.target]


@pytest.fixture
def catalog():
    with faulty_proxy("") as server:
        server.plan = ForgetfulCatalog(server.url)
        yield server.plan


def everything_said(site, *results):
    return "".join(done.stdout + done.stderr for done in (*results, site.call("status", "--json")))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ('uri = "http://h"; namespace = "dw";', "'type'"),
        ('type = "glue"; uri = "http://h"; namespace = "dw";', "glue"),
        ('type = "rest"; namespace = "dw";', "'uri'"),
        ('type = "rest"; uri = "http://h";', "'namespace'"),
        ('type = "rest"; uri = "thrift://h:9083"; namespace = "dw";', "takes an http:// or https:// URL"),
        ('type = "rest"; uri = "http://"; namespace = "dw";', "takes an http:// or https:// URL"),
        ('type = "rest"; uri = "http://me:hunter2@h"; namespace = "dw";', "can't hold a user or a password"),
        ('type = "rest"; uri = "http://h"; namespace = "a..b";', "names with a dot between"),
        ('type = "rest"; uri = "http://h"; namespace = "dw"; token = "hunter2\\nX: y";', "one line of text"),
        ('type = "rest"; uri = "http://h"; namespace = "dw"; token = "hunter2"; sigv4 = true;', "only one of"),
        ('type = "rest"; uri = "http://h"; namespace = "dw"; scope = "all";', "'credential'"),
        ('type = "rest"; uri = "http://h"; namespace = "dw"; }; flush = { iceberg = false;', "needs flush.iceberg"),
    ],
)
def test_bad_settings_are_refused(site, settings, complaint):
    site.table(top=f"catalog = {{ {settings} }};")
    said = site.call("files", "t", code=2).stderr
    assert complaint in said and "hunter2" not in said


def test_the_catalogs_config_says_where_requests_go(site, catalog):
    catalog.config = {
        "defaults": {"prefix": "ignored", "namespace-separator": "%2E"},
        "overrides": {"prefix": "catalogs/7", "uri": f"{catalog.url}/moved"},
    }
    site.table(top=catalog.setting('warehouse = "s3://lake/a b"; token = "fixed";').replace('"dw"', '"dw.a/b"'))
    site.load([insert(1)])
    assert catalog.requests[0].target == "/api/v1/config?warehouse=s3%3A%2F%2Flake%2Fa%20b"
    assert catalog.commits()[0].target == "/moved/v1/catalogs/7/namespaces/dw%2Ea%2Fb/tables/t_zipper"
    created = [json.loads(each.body)["namespace"] for each in catalog.requests if each.target.endswith("/namespaces")]
    assert created[:2] == [["dw"], ["dw", "a/b"]]
    assert {request.headers["authorization"] for request in catalog.requests} == {"Bearer fixed"}


class TokenEndpoint:
    """Only the newest token is valid."""

    def __init__(self, path, lifetime_s):
        self.path, self.lifetime_s, self.forms, self.valid, self.refusals = path, lifetime_s, [], None, 0

    def __call__(self, request):
        if request.target == self.path:
            self.forms.append(parse_qs(request.body.decode()))
            self.valid = f"token-{len(self.forms)}"
            return as_reply(200, {"access_token": self.valid, "token_type": "bearer", "expires_in": self.lifetime_s})
        if request.headers.get("authorization") != f"Bearer {self.valid}":
            self.refusals += 1
            return refusal(401, "expired")
        return None


def test_a_token_is_renewed_when_it_is_refused(site, catalog):
    catalog.intercept = tokens = TokenEndpoint("/api/v1/oauth/tokens", 3600)
    site.tables(table_text(), top=catalog.setting(f'credential = "etl:{SECRET}";'), flush="interval_s = 3600;")
    site.serve()
    site.load([insert(1)])
    form = {"grant_type": "client_credentials", "client_id": "etl", "client_secret": SECRET, "scope": "catalog"}
    assert tokens.forms == [{name: [value] for name, value in form.items()}]
    tokens.valid = "another"
    site.load([insert(2)])
    assert (len(tokens.forms), tokens.refusals) == (2, 1)


def test_a_token_is_renewed_before_it_expires(site, catalog):
    catalog.intercept = tokens = TokenEndpoint("/login", 1)
    settings = f'credential = "{SECRET}"; oauth2_uri = "{catalog.url}/login"; scope = "PRINCIPAL_ROLE:ALL";'
    site.tables(table_text(), top=catalog.setting(settings), flush="interval_s = 3600;")
    site.serve()
    until(lambda: site.call("flush") and len(tokens.forms) > 1, "a second token", every_s=0.3)
    assert tokens.refusals == 0
    assert tokens.forms[0]["scope"] == ["PRINCIPAL_ROLE:ALL"] and "client_id" not in tokens.forms[0]


@pytest.mark.parametrize("setting", [f'token = "{SECRET}";', f'credential = "etl:{SECRET}";'])
def test_a_refused_secret_is_reported_without_the_secret(site, catalog, setting):
    catalog.intercept = lambda _: refusal(401, f"{SECRET} is not valid")
    site.table(top=catalog.setting(setting))
    results = site.call("check", code=1), site.load([insert(1)], code=1), site.call("wait", "t", "2024-10-01", code=1)
    assert all("answered 401" in done.stderr for done in results)
    assert len(messages(site, "catalog_failing")) == 1
    assert SECRET not in everything_said(site, *results)
    assert site.ids() == [1]

    site.table()
    assert messages(site, "catalog_failing") == []


def signature_of(request, secret, scope, signed):
    url = urlsplit(request.target)
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in signed.split(";"))
    canonical = [request.method, url.path, url.query, headers, signed, hashlib.sha256(request.body).hexdigest()]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in *scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}":
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.mark.parametrize(("setting", "service"), [("true", "execute-api"), ('"glue"', "glue")])
def test_requests_are_signed(site, catalog, monkeypatch, setting, service):
    environment = {"ACCESS_KEY_ID": "AKID", "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": "session"}
    for name, value in (environment | {"REGION": "us-west-2", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    site.table(top=catalog.setting(f'sigv4 = {setting}; warehouse = "a:b";'))
    site.load([insert(1)])
    assert catalog.commits()
    for request in catalog.requests:
        pattern = r"AWS4-HMAC-SHA256 Credential=AKID/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
        scope, signed, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
        assert scope.endswith(f"/us-west-2/{service}/aws4_request") and "x-amz-security-token" in signed
        assert signature == signature_of(request, SECRET, scope, signed)


def test_a_catalog_that_hangs_delays_no_flush(site, catalog, topic):
    released = threading.Event()
    catalog.intercept = lambda _: released.wait() and None
    site.tables(table_text(topic), top=catalog.setting())
    site.serve()
    try:
        until(lambda: catalog.requests, "the first request")
        for key in range(1, 4):
            topic.insert([key])
            site.wait_for_ids(range(1, key + 1))
        flush = site.spawn("flush")
        topic.insert([4])
        site.wait_for_ids(range(1, 5))
        assert flush.poll() is None and not catalog.commits()
    finally:
        released.set()
    assert flush.wait(60) == 0 and catalog.commits()


def test_the_service_stops_cleanly_while_the_catalog_is_down(site, closed_port):
    site.tables(table_text(), top=f'catalog = {{ type = "rest"; uri = "http://{closed_port}"; namespace = "dw"; }};')
    service = site.serve()
    until(lambda: site.metric("zipperd_problems", code="catalog_failing") == [1], "the problem")
    site.stop(service)
    [(table, message)] = messages(site, "catalog_failing")
    assert table is None and f"cannot reach the catalog: {closed_port}" in message


@pytest.mark.parametrize(
    "reply",
    [Reply(200, b"<html>"), Reply(404), as_reply(200, {"overrides": {"uri": "file:///etc"}})],
    ids=["html", "404", "file"],
)
def test_a_server_that_is_no_catalog_is_named(site, catalog, reply):
    catalog.intercept = lambda _: reply
    site.table(top=catalog.setting())
    assert f"cannot use the catalog at {catalog.url}" in site.call("check", code=1).stderr


def test_a_catalog_that_assigns_other_field_ids_is_reported(site, catalog):
    def renumber(request):
        request.body = request.body.replace(b'"id":1000001', b'"id":3')

    catalog.intercept = renumber
    site.table(top=catalog.setting())
    assert "does not have the field ids" in site.load([insert(1)], code=1).stderr
    assert [table for table, _ in messages(site, "catalog_failing")] == ["t"]


def test_a_table_whose_metadata_cannot_be_written_is_not_offered_until_it_can(site, catalog):
    site.tables(table_text(name="a"), table_text(name="b"), top=catalog.setting())
    site.call("flush")
    (site.out / "b" / "_iceberg").rename(site.folder / "aside")
    (site.out / "b" / "_iceberg").touch()
    service = site.serve()
    catalog.requests.clear()
    site.call("load", "--table", "a", site.file(json.dumps(insert(1)), ".jsonl"), code=1)
    until(catalog.commits, "the commit of the other table")
    assert not [request for request in catalog.requests if "b_zipper" in request.target]
    (site.out / "b" / "_iceberg").unlink()
    (site.folder / "aside").rename(site.out / "b" / "_iceberg")
    site.call("flush")
    assert [request for request in catalog.commits() if "b_zipper" in request.target]
    site.stop(service)
