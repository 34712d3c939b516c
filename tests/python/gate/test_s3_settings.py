"""Where an S3Store finds its server and credentials. Every server here is a mock on loopback."""

import itertools
import json
import pickle
import re
import time

import ortet
import pytest
from http_mock import Mock, response
from s3_server import KEYS, forget_settings

CREDENTIALS = """
# A comment, and then a blank line.

[default]
aws_access_key_id = usual
aws_secret_access_key = s
[dev]  ; for trials
AWS_ACCESS_KEY_ID=developer
aws_secret_access_key=s#1
aws_session_token = to=ken # until noon
[half]
aws_access_key_id = alone
"""
CONFIG = """
[default]
region = us-west-2
[profile dev]
s3 =
  region = nested
region = eu-north-1
[profile  "own server"]
aws_access_key_id = configured
aws_secret_access_key = s
endpoint_url = {url}/all
services = local
[services local]
sqs =
  endpoint_url = {url}/sqs
s3 =
  endpoint_url = {url}/s3
[profile role]
role_arn = arn:aws:iam::1:role/r
source_profile = default
[profile process]
credential_process = false
"""


@pytest.fixture
def mock(monkeypatch, tmp_path):
    forget_settings(monkeypatch, tmp_path)
    with Mock() as running:
        yield running


@pytest.fixture
def service():
    with Mock() as running:
        yield running


@pytest.fixture(params=[("utf-8", "\n"), ("utf-8-sig", "\r\n")], ids=["clean", "BOM and CRLF"])
def profiles(request, mock, tmp_path):
    for name, text in ("credentials", CREDENTIALS), ("config", CONFIG.format(url=mock.url)):
        encoding, newline = request.param
        (tmp_path / name).write_text(text.lstrip(), encoding, newline=newline)


def signer(mock, store=None, **options):
    """The access key, region and session token of a request; None if it is not signed."""
    (store or ortet.S3Store(f"{mock.url}/b", **options)).get("key")
    sent = mock.requests[-1]
    for line in sent.values("authorization"):
        key, region = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", line).groups()
        return key, region, *sent.values("x-amz-security-token")
    return None


def test_credentials_are_found_in_the_usual_order(mock, profiles, monkeypatch):
    developer = "developer", "eu-north-1", "to=ken"
    assert signer(mock) == ("usual", "us-west-2")
    monkeypatch.setenv("AWS_PROFILE", "dev")
    assert signer(mock) == developer
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "variable")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s")
    assert signer(mock) == ("variable", "eu-north-1")
    assert signer(mock, profile="dev") == developer
    assert signer(mock, **KEYS, region="given") == ("tester", "given")
    assert signer(mock, access_key="") is None


def test_the_files_are_in_the_home_folder(mock, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_CONFIG_FILE", "/dev/null")
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    assert signer(mock) is None
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(CREDENTIALS)
    assert signer(mock) == ("usual", "us-east-1")
    (tmp_path / ".aws/credentials").write_text(CREDENTIALS, "utf-16")
    with pytest.raises(ortet.InvalidError, match=r"\.aws/credentials are not UTF-8"):
        signer(mock)


def test_a_profile_names_its_server(mock, profiles):
    store = ortet.S3Store("s3://b", profile="own server")
    assert store._store.endpoint() == f"{mock.url}/s3"  # before a request could go anywhere else
    assert signer(mock, store) == ("configured", "us-east-1")
    assert mock.requests[-1].target == "/s3/b/key"


@pytest.mark.parametrize(
    "name, cause",
    [
        ("absent", "is in neither"),
        ("half", "needs both"),
        ("role", "gets its credentials by role_arn"),
        ("process", "gets its credentials by credential_process"),
    ],
)
def test_a_profile_that_cannot_be_used_is_named(mock, profiles, monkeypatch, name, cause):
    monkeypatch.setenv("AWS_PROFILE", name)
    with pytest.raises(ortet.InvalidError, match=f'profile "{name}" {cause}'):
        signer(mock)
    assert signer(mock, **KEYS)[0] == "tester"


def test_a_pickle_keeps_the_server_and_only_the_credentials_that_were_given(
    mock, service, profiles, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", mock.url)
    found, given = (pickle.dumps(ortet.S3Store("s3://b", **keys)) for keys in ({}, KEYS))
    monkeypatch.setenv("AWS_ENDPOINT_URL", service.url)
    assert b"usual" not in found
    assert [signer(mock, pickle.loads(each))[0] for each in (found, given)] == ["usual", "tester"]
    assert service.saw_no_connection()


# ---- Metadata services.


def giving_keys(*lives):
    """Gives new keys each time, which last for each of these numbers of seconds in turn."""
    numbers = itertools.count()

    def give(request):
        number = next(numbers)
        end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + lives[number]))
        keys = {"AccessKeyId": f"key{number}", "SecretAccessKey": "s", "Token": f"token{number}"}
        return response(json.dumps({**keys, "Expiration": end}).encode())

    return give


def test_no_metadata_service_is_asked_unless_the_user_says_so(mock, service, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.url)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{service.url}/keys")
    assert signer(mock) is None and service.saw_no_connection()
    service.routes["/keys"] = giving_keys(3600)
    monkeypatch.setenv("ORTET_S3_METADATA_URL", f"{service.url}/keys")
    assert signer(mock)[0] == "key0"


def test_an_instances_keys_are_fetched_when_needed(mock, service):
    roles = "/latest/meta-data/iam/security-credentials/"
    service.routes = {
        "/latest/api/token": response(b"session"),
        roles: response(b"my-role\n"),
        f"{roles}my-role": giving_keys(-1, 3600, 3600),
    }
    store = ortet.S3Store(f"{mock.url}/b", metadata_url=service.url)
    assert not service.requests
    assert [signer(mock, store)[::2] for _ in range(3)] == [
        ("key0", "token0"),
        ("key1", "token1"),
        ("key1", "token1"),
    ]
    asked = [(each.method, each.values("x-aws-ec2-metadata-token")) for each in service.requests]
    assert asked == [("PUT", []), ("GET", ["session"]), ("GET", ["session"])] * 2
    replies = iter([response(b"<Code>ExpiredToken</Code>", "400 No"), response()])
    mock.routes["/b/key"] = lambda got: next(replies)
    assert signer(mock, store)[0] == "key2"


def test_a_containers_token_is_read_for_each_asking(mock, service, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(tmp_path / "token"))
    service.routes["/v1/keys"] = giving_keys(-1, -1)
    store = ortet.S3Store(f"{mock.url}/b", metadata_url=f"{service.url}/v1/keys")
    for token in "first", "second":
        (tmp_path / "token").write_text(f"{token}\n")
        store.get("key")
        assert service.requests[-1].values("authorization") == [token]


@pytest.mark.parametrize(
    "reply, cause",
    [
        (response(status="404 No"), "the metadata service answered with status 404"),
        (response(b"[1]"), "the metadata service gave no credentials"),
        (response(b'{"AccessKeyId": "a\\nb", "SecretAccessKey": "s"}'), "gave no credentials"),
    ],
)
def test_a_failing_metadata_service_is_a_failure_and_not_absence(mock, service, reply, cause):
    service.routes["/keys"] = reply
    with pytest.raises(ortet.StoreError, match=cause):
        signer(mock, metadata_url=f"{service.url}/keys")
    assert mock.saw_no_connection()
