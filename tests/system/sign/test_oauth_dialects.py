"""OAuth servers as they are: how they state a life or a reason, how long they take, and what they want."""

import html
import itertools
import json
import time
from email.utils import formatdate

import pytest

from harness.limits import metric
from harness.oauth import TokenServer, form_of
from harness.proxy import PASSWORD
from harness.sidecar import run_token
from harness.standin import Gate, answer
from harness.support import replace_file
from harness.wall_clock import HOUR, WallClock

SECRET = "s3&<cr>t"


@pytest.fixture
def server(own):
    return own(TokenServer()).up()


@pytest.fixture
def settings(server, tmp_path):
    return {"LISTEN_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms", "RATE_LIMIT": 0,
            "OAUTH_TOKEN_URL": server.token_url, "OAUTH_GRANT": "client-credentials", "OAUTH_CLIENT_ID": "me",
            "OAUTH_CLIENT_SECRET_FILE": replace_file(tmp_path / "secret", SECRET)}


@pytest.fixture
def sidecar(launch, settings):
    return lambda *arguments, **more: launch(*arguments, **{**settings, **more})


# Lifetimes

@pytest.mark.slow
@pytest.mark.parametrize("names, later", [("a", 0), ("a", None), ("a", 2), ("ab", 2)])
def test_a_repeated_token_gains_no_life(sidecar, server, names, later):
    replies = [{"access_token": name, "expires_in": 2} for name in names]
    server.script.extend(answer(200, reply) for reply in replies)
    again = itertools.cycle(replies)
    server.behaviour = lambda call: call.reply(200, {**next(again), "expires_in": later})
    proxy = sidecar().ready()
    assert "keeps the end that was first stated" in proxy.unready().wait_retries("signer")[-1]["error"]
    assert proxy.mint().status == 503
    server.behaviour = server.grant
    proxy.ready()


def test_a_token_without_a_stated_life_may_be_repeated(sidecar, server, tmp_path):
    server.changes = {"access_token": "static", "expires_in": 0}
    clock = WallClock(tmp_path)
    proxy = sidecar(**clock.settings).ready()
    clock.jump(HOUR)
    proxy.wait_until(lambda: len(server.calls) > 1, "a renewal")
    assert proxy.ready().mint().token == "static"


LIVES = {
    "a float in quotes": lambda end: {"expires_in": "100.0"},
    "spaces": lambda end: {"expires_in": " 100 "},
    "a duration": lambda end: {"expires_in": "1m40s"},
    "a time for a life": lambda end: {"expires_in": end},
    "a date for a life": lambda end: {"expires_in": formatdate(end, usegmt=True)},
    "never, beside an end": lambda end: {"expires_in": 999999999, "expiresIn": 999999999, "expiry": end},
    "expires_at": lambda end: {"expires_at": end},
    "in quotes": lambda end: {"expires_on": str(end)},
    "milliseconds": lambda end: {"expires_on": end * 1000},
    "RFC 3339": lambda end: {"expiration": time.strftime("%FT%T.5+01:00", time.gmtime(end + HOUR))},
    "an HTTP date": lambda end: {"expires": formatdate(end, usegmt=True)},
    "a life": lambda end: {"expires": 100},
    "the soonest": lambda end: {"expires_in": 900, "expires_at": end, "expires_on": end + 50, "expiry": 0},
}


@pytest.mark.parametrize("name", LIVES)
def test_the_stated_life_is_taken(sidecar, server, name):
    end = int(time.time()) + 100
    server.changes = {"expires_in": None, **LIVES[name](end)}
    expiry = metric(sidecar().ready(), "dependency_expiry_timestamp_seconds", kind="signer")
    assert end - 2 < expiry < time.time() + 101


def test_an_end_is_judged_by_the_servers_clock(sidecar, server):
    then = time.time() - 2 * HOUR
    server.behaviour = answer(200, {"access_token": "a", "expires_at": then + 100},
                              {"Date": formatdate(then, usegmt=True)})
    assert 90 < metric(sidecar().ready(), "dependency_lifetime_seconds", kind="signer") < 101


def test_every_token_is_renewed_hourly(sidecar, server, tmp_path):
    server.changes = {"expires_in": 1000 * HOUR}
    clock = WallClock(tmp_path)
    proxy = sidecar(**clock.settings).ready()
    old = [proxy.mint().token, proxy.mint({"scopes": ["a"]}).token]
    clock.jump(HOUR + 1)
    proxy.wait_until(lambda: proxy.mint().token not in old, "a renewal")
    assert proxy.mint({"scopes": ["a"]}).token not in old


# Replies

@pytest.mark.parametrize("status, body", [
    (201, {"access_token": "a/b"}), (200, {"access_token": "a/b", "token_type": "BearerToken"}),
    (200, {"access_token": "a/b", "token_type": "", "error": False}),
    (200, "access_token=a%2Fb&scope=&token_type=bearer\n"),
], ids=str)
def test_a_token_is_taken(settings, server, status, body):
    server.behaviour = answer(status, body)
    assert run_token(settings).stdout == "a/b\n"


@pytest.mark.parametrize("kind", ["dpop", "MAC", "PoP "])
def test_a_token_that_needs_a_proof_is_not(settings, server, kind):
    server.changes = {"token_type": kind}
    assert "not Bearer" in run_token(settings, code=1).stderr


WHY = f"no {SECRET} here"
REASONS = {
    "errorSummary": answer(401, {"errorCode": "invalid_client", "errorSummary": WHY, "errorCauses": []}),
    "message": answer(403, {"message": WHY, "refresh_token": PASSWORD, "value": PASSWORD}),
    "error.message": answer(400, {"error": {"code": 400, "message": WHY}}),
    "errors": answer(400, {"errors": [WHY]}),
    "errors.detail": answer(400, {"errors": [{"title": "Bad", "detail": WHY}]}),
    "any name": answer(400, {"fault": {"faultstring": WHY}}),
    "a list": answer(400, [{"message": WHY}]),
    "text": answer(401, WHY + "\r\n"),
    "a page": answer(403, f"<html><style>{'p {}' * 200}</style><h1>{html.escape(WHY)}</h1>"),
    "a header": answer(401, "", {"WWW-Authenticate": f'Basic error_description="{WHY}"'}),
    "a form": answer(200, "error=bad&error_description=no+s3%26%3Ccr%3Et+here"),
    "200 with errors": answer(200, {"errors": [{"message": WHY}]}),
    "200 with a message": answer(200, {"ok": False, "message": WHY}),
    "200 with text": answer(200, WHY),
}


@pytest.mark.parametrize("name", REASONS)
def test_the_reason_is_shown_without_secrets(sidecar, server, name):
    server.behaviour = REASONS[name]
    said = sidecar("check").exits(1).stdout
    assert "no [hidden] here" in said and PASSWORD not in said and "OAUTH_IDENTITY_FILE" not in said


@pytest.mark.parametrize("body", ["opaque-value", "<r><access_token>opaque-value</access_token> ok</r>",
                                  '{"message": "a b", "access_token": "opaque-value",}',
                                  '{"header": "Bearer opaque-value"}'])
def test_a_token_that_cannot_be_read_is_not_shown(settings, server, body):
    server.behaviour = answer(200, body)
    assert "opaque-value" not in run_token(settings, code=1).stderr


# Slow servers

@pytest.mark.slow
def test_slow_servers_are_waited_for(sidecar, settings, server, own, trusting, idp, metadata, tmp_path):
    def slow(behaviour, seconds):
        return lambda call: (time.sleep(seconds), behaviour(call))
    idp.script.append(slow(idp.behaviour, 10.5))
    metadata.behaviour = slow(metadata.behaviour, 10.5)
    issuer = trusting(idp, "check")
    late = own(TokenServer()).up()
    late.behaviour = slow(late.grant, 6)
    commands = [sidecar(command, OAUTH_TOKEN_URL=late.token_url, TOKEN_FILE=tmp_path / "token")
                for command in ("check", "--once")]
    keeper = sidecar(OAUTH_TOKEN_URL=late.token_url)

    proxy = sidecar().ready()
    server.behaviour = gate = Gate(server.grant)
    assert proxy.mint({"scopes": ["a"]}).status == 503
    gate.open()
    assert proxy.mint({"scopes": ["a"]}).token and len(gate.held) == 1
    assert run_token({**settings, "OAUTH_TOKEN_URL": late.token_url}).stdout
    keeper.ready()
    for command in *commands, issuer:
        command.exits(0)


# Client authentication

def test_the_secret_may_go_in_the_form(sidecar, server):
    server.script.append(lambda call: call.reply(400, call.body.replace(b"=", b" is ")))
    proxy = sidecar(OAUTH_CLIENT_AUTH="POST").ready()
    assert form_of(server.calls[0]) == {"grant_type": ["client_credentials"], "client_id": ["me"],
                                        "client_secret": [SECRET]}
    assert "Authorization" not in server.calls[0].headers and "client_secret is [hidden]" in proxy.stderr


@pytest.mark.parametrize("way", ["assertion", "client_secret", "client_assertion", "query", "no file"])
def test_two_ways_are_refused(sidecar, settings, server, way):
    identity = {"OAUTH_IDENTITY_FILE": settings["OAUTH_CLIENT_SECRET_FILE"]}
    more = {"assertion": identity, "query": {"OAUTH_TOKEN_URL": f"{server.token_url}?client_secret=x"},
            "no file": {**identity, "OAUTH_CLIENT_SECRET_FILE": None, "OAUTH_PARAMS": "client_secret=x"}}
    assert "two ways" in sidecar("check", **more.get(way, {"OAUTH_PARAMS": f"{way}=x"})).exits(2).stderr
    assert not server.calls


# Readiness, and giving up

def test_a_token_that_nobody_uses_does_not_decide_readiness(sidecar, server, tmp_path):
    server.behaviour = lambda call: (answer(400, {"error": "invalid_scope"})
                                     if " " in form_of(call)["scope"][0] else server.grant)(call)
    files = json.dumps([{"path": str(tmp_path / scope), "scopes": [scope]} for scope in "ab"])
    sidecar("check", TOKEN_SCOPES="a b", TOKEN_FILES=files).exits(0)
    proxy = sidecar(TOKEN_SCOPES="a b", TOKEN_FILES=files).ready()
    assert proxy.mint().status == 403 and proxy.probe().status == 200


@pytest.mark.parametrize("refusal", [answer(401, {"error": "invalid_client"}), answer(403, "Forbidden"),
                                     answer(200, {"error": "access_denied"})], ids=["401", "403", "200"])
def test_a_refusal_ends_the_token_command(settings, server, refusal):
    server.script.extend([answer(503), answer(429), refusal])
    run_token(settings, code=1)
    assert len(server.calls) == 3
    server.script.append(refusal)
    assert run_token({**settings, "STARTUP_TIMEOUT": "20s"}).stdout
