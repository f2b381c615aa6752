"""One token's failure harms no other, and no failure repeats a credential."""

import json
import shutil
from urllib.parse import quote_plus

import pytest

from harness.oauth import TokenServer, form_of
from harness.standin import Gate, answer, hang_up
from harness.support import replace_file


@pytest.fixture
def server(own):
    return own(TokenServer()).up()


@pytest.fixture
def sidecar(launch, server, tmp_path):
    base = {"LISTEN_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "20ms", "OAUTH_TOKEN_URL": server.token_url,
            "RATE_LIMIT": 0, "OAUTH_IDENTITY_FILE": replace_file(tmp_path / "id", "identity")}
    return lambda **settings: launch(**{**base, **settings})


def for_audience(server, audience, behaviour):
    server.behaviour = lambda call: (behaviour if form_of(call).get("audience") == [audience]
                                     else server.grant)(call)


def two_files(directory):
    for name in "ab":
        (directory / name).mkdir()
    return json.dumps([{"path": str(directory / name / "token"), "audiences": [name]} for name in "ab"])


@pytest.mark.parametrize("failure", [answer(500), answer(429, headers={"Retry-After": 9}), hang_up],
                         ids=["500", "429", "no reply"])
def test_failing_audience_delays_no_other(sidecar, server, failure):
    for_audience(server, "bad", failure)
    proxy = sidecar().ready()
    for n in range(5):
        assert proxy.mint({"audiences": ["bad"]}).status == 503
        assert proxy.mint({"audiences": [f"good-{n}"]}).token


@pytest.mark.parametrize("failure", [answer(404), answer(200, "<html>")], ids=["404", "a page"])
def test_file_without_a_token_does_not_end_the_other(sidecar, server, tmp_path, failure):
    for_audience(server, "b", gate := Gate(failure))
    proxy = sidecar(TOKEN_FILES=two_files(tmp_path), LISTEN_ADDR="none", PROBE_ADDR="127.0.0.1:0")
    proxy.wait_until((tmp_path / "a/token").exists, "the first file")
    gate.open()
    proxy.wait_until(lambda: len(gate.held) >= 3, "retries")
    server.behaviour = server.grant
    proxy.ready()


def test_file_that_cannot_be_written_does_not_end_the_other(sidecar, server, tmp_path):
    for_audience(server, "b", gate := Gate(server.grant))
    proxy = sidecar(TOKEN_FILES=two_files(tmp_path))
    proxy.wait_until((tmp_path / "a/token").exists, "the first file")
    shutil.rmtree(tmp_path / "b")
    gate.open()
    proxy.wait_retries(str(tmp_path / "b/token"), 2)
    (tmp_path / "b").mkdir()
    proxy.ready()


SECRET = "k1+k2/k3=k4+k5/k6=k7"


def echo(call):
    quoted = f"{call.body.decode()[-90:]} {call.target}"
    call.reply(400, {"error": "invalid_request", "error_description": quoted})


@pytest.mark.parametrize("place", ["identity", "parameter", "query"])
def test_credential_is_hidden_in_the_encoding_that_was_sent(sidecar, server, tmp_path, place):
    server.behaviour = echo
    proxy = sidecar(OAUTH_GRANT="jwt-bearer", **{
        "identity": {"OAUTH_IDENTITY_FILE": replace_file(tmp_path / "secret", SECRET)},
        "parameter": {"OAUTH_PARAMS": f"key={quote_plus(SECRET)}"},
        "query": {"OAUTH_TOKEN_URL": f"{server.token_url}?key={quote_plus(SECRET)}"}}[place])
    proxy.wait_retries("signer")
    said = proxy.mint().text + proxy.probe("/statusz").text + proxy.stderr
    assert "=[hidden]" in said and "k3%3Dk4" not in said


def test_secret_with_spaces_is_hidden_in_the_scopes(sidecar, server, tmp_path):
    server.changes = {"scope": "read horse staple battery"}
    proxy = sidecar(OAUTH_CLIENT_ID="me", OAUTH_GRANT="client-credentials", OAUTH_IDENTITY_FILE=None,
                    OAUTH_CLIENT_SECRET_FILE=replace_file(tmp_path / "secret", "horse staple battery"))
    assert "staple" not in proxy.ready().mint().text + proxy.stop().stderr


def test_plain_words_of_the_query_stay_in_the_scopes(sidecar, server):
    scope = "https://shop.example/v2/read"
    server.changes = {"scope": scope}
    proxy = sidecar(OAUTH_TOKEN_URL=server.token_url + "?version=2&tenant=shop.example").ready()
    assert proxy.mint({"scopes": [scope]}).token
    assert scope in proxy.stop().stderr and "[hidden]" not in proxy.stderr


def test_credential_is_hidden_in_a_header(sidecar, server, tmp_path):
    server.behaviour = answer(200, "x", {"Content-Encoding": SECRET * 2})
    said = sidecar(OAUTH_IDENTITY_FILE=replace_file(tmp_path / "secret", SECRET * 2)).exits(1).stderr
    assert "turn compression off" in said and SECRET not in said
