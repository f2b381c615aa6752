"""How a sidecar gets, checks and replaces the tokens of its forwards and files, by a stand-in issuer."""

import json
import socket
import time

import pytest

from harness.oauth import TokenServer, form_of
from harness.services import SERVICE, TOKEN_HEADER, Endpoint
from harness.standin import Gate, answer, hang, redirect
from harness.support import ReservedPort, replace_file

AUDIENCE = f"svc://{SERVICE}"
INVALID_TOKEN = answer(401, headers={"WWW-Authenticate": 'Bearer realm="x", error="invalid_token"'})
REFUSALS = [answer(400, {"error": "invalid_target", "error_description": "not for you"}),
            answer(401, {"error": "invalid_client", "error_description": "not for you"})]
FAULTS = {"404": answer(404), "redirect": redirect("/elsewhere"), "no token": answer(200, {}),
          "503": answer(503)}
SLOW_RETRIES = {"RETRY_INITIAL": "1m", "RETRY_MAX": "1m"}


class Issuer(TokenServer):
    """`asked` answers requests for tokens, and `checked` those to /introspect."""

    def __init__(self):
        super().__init__()
        self.asked, self.checked = self.grant, answer(200, {"active": True})
        self.behaviour = lambda call: (self.checked if call.target == "/introspect" else self.asked)(call)

    @property
    def checks(self):
        return [form_of(call)["token"][0] for call in self.calls if call.target == "/introspect"]

    def disown(self, token):
        self.checked = lambda call: call.reply(200, {"active": form_of(call)["token"] != [token]})


@pytest.fixture
def issuer(own):
    return own(Issuer()).up()


@pytest.fixture
def sidecar(launch, issuer, tmp_path):
    base = {"ISSUER_URL": issuer.url, "OAUTH_IDENTITY_FILE": replace_file(tmp_path / "identity", "identity"),
            "PROBE_ADDR": "127.0.0.1:0", "LISTEN_ADDR": "none", "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms"}
    return lambda *arguments, **settings: launch(*arguments, **{**base, **settings})


@pytest.fixture
def forward(sidecar, application, own):
    def start(**settings):
        front = Endpoint(own(ReservedPort()))
        entry = {"listen": front.address, "url": application.url, "service": SERVICE}
        front.process = sidecar(FORWARDS=json.dumps([entry]), **settings).ready()
        return front
    return start


@pytest.fixture
def file(tmp_path):
    return tmp_path / "service.token"


def files(path):
    return json.dumps([{"path": str(path), "audiences": [AUDIENCE]}])


def sent(front, application):
    assert front.get().status == 200
    return application.calls[-1].headers[TOKEN_HEADER].removeprefix("Bearer ")


def test_only_the_services_token_is_fetched_whatever_the_defaults(forward, issuer, application):
    front = forward(TOKEN_SCOPES="read", TOKEN_AUDIENCE="api")
    assert sent(front, application) == issuer.tokens[0]
    ((_, form),) = issuer.granted
    assert form["audience"] == [AUDIENCE] and "scope" not in form


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refused_forward_answers_403_and_stays_ready(forward, issuer, application, refusal):
    issuer.asked = refusal
    front = forward()
    reply = front.get()
    assert reply.status == 403 and b"not for you" in reply.body
    assert f"for {AUDIENCE.removeprefix('svc://')}; check that name" in reply.json["error_description"]
    assert front.process.probe().status == 200 and not application.calls
    issuer.asked = issuer.grant
    front.process.wait_until(lambda: front.get().status == 200, "the grant")


@pytest.mark.parametrize("fault", FAULTS)
def test_any_other_failure_gives_503_and_ends_nothing(forward, issuer, fault):
    issuer.asked = FAULTS[fault]
    front = forward()
    reply = front.get()
    assert reply.status == 503 and reply.headers["Retry-After"] and issuer.url.encode() in reply.body
    issuer.wait_calls(3)
    assert front.process.probe().status == 200


def test_an_outside_server_cannot_end_a_forward_either(forward, issuer):
    issuer.asked = answer(404)
    front = forward(ISSUER_URL=None, OAUTH_TOKEN_URL=issuer.token_url)
    issuer.wait_calls(3)
    assert front.get().status == 503


@pytest.mark.parametrize("fault", FAULTS)
def test_our_issuer_cannot_end_a_sidecar_with_a_plain_file(sidecar, issuer, file, fault):
    issuer.asked = FAULTS[fault]
    process = sidecar(TOKEN_FILE=file)
    process.wait_retries("signer", 3)
    assert process.probe().status == 503
    issuer.asked = issuer.grant
    process.ready()


@pytest.mark.slow
def test_requests_ask_again_at_most_once_a_second(forward, issuer):
    issuer.asked = REFUSALS[0]
    front = forward(**SLOW_RETRIES)
    started = time.monotonic()
    front.process.wait_until(lambda: front.get().status == 403 and len(issuer.calls) >= 4, "more attempts")
    assert len(issuer.calls) <= 2 + (time.monotonic() - started)
    issuer.asked = issuer.grant
    front.process.wait_until(lambda: front.get().status == 200, "a request to fetch the token")


def test_a_request_waits_for_a_token_that_is_on_its_way(forward, issuer):
    issuer.asked = gate = Gate(issuer.grant)
    front = forward()
    with socket.create_connection(("127.0.0.1", front.port)) as leaves:
        leaves.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    with socket.create_connection(("127.0.0.1", front.port), timeout=10) as stays:
        stays.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        front.process.probe()
        gate.open()
        assert stays.recv(4096).startswith(b"HTTP/1.1 200")


@pytest.mark.slow
def test_but_not_for_long(forward, issuer):
    issuer.asked = hang
    assert forward().get().status == 503


@pytest.mark.slow
def test_invalid_token_fetches_a_new_token_at_most_once_in_5_s(forward, issuer, application):
    front = forward()
    application.behaviour = INVALID_TOKEN
    front.process.wait_until(lambda: front.get().status == 401 and len(issuer.tokens) == 3, "two renewals")
    assert issuer.granted[2][0] - issuer.granted[1][0] > 4
    assert f"Bearer {issuer.tokens[1]}" in [call.headers[TOKEN_HEADER] for call in application.calls]


def test_other_refusals_of_the_upstream_renew_nothing(forward, issuer, application):
    front = forward()
    application.script.extend([answer(401, headers={"WWW-Authenticate": "Bearer"}), answer(403)])
    assert [front.get().status for _ in range(3)] == [401, 403, 200]
    assert len(issuer.tokens) == 1 and not front.process.logs(level="WARN", forward=front.address)


@pytest.mark.slow
def test_only_active_false_replaces_a_token(forward, issuer, application, file):
    front = forward(TOKEN_CHECK_INTERVAL="1s", TOKEN_FILES=files(file))
    first = sent(front, application)
    issuer.script.extend([answer(503, {"active": False}), answer(200, {}), answer(200, {"active": "false"})])
    front.process.wait_until(lambda: len(issuer.checks) >= 4, "four checks")
    assert set(issuer.checks) == {first} and issuer.tokens == [first]
    issuer.disown(first)
    front.process.wait_until(lambda: first not in (file.read_text(), sent(front, application)), "a new token")
    assert file.read_text() == issuer.tokens[1]


@pytest.mark.slow
def test_a_disowned_token_that_cannot_be_replaced_is_given_up(forward, issuer, application):
    front = forward(TOKEN_CHECK_INTERVAL="1s")
    first = sent(front, application)
    issuer.asked = REFUSALS[0]
    issuer.disown(first)
    front.process.wait_until(lambda: front.get().status == 403, "the refusal")
    assert front.process.probe().status == 200
    issuer.asked = issuer.grant
    front.process.wait_until(lambda: front.get().status == 200, "the grant")
    assert sent(front, application) != first


@pytest.mark.slow
def test_tokens_that_the_listener_hands_out_are_checked_too(sidecar, issuer):
    process = sidecar(TOKEN_CHECK_INTERVAL="1s", LISTEN_ADDR="127.0.0.1:0").ready()

    def ask():
        return process.request("POST", "/token", "grant_type=client_credentials&scope=read",
                               {"Content-Type": "application/x-www-form-urlencoded"}).json["access_token"]
    first = ask()
    issuer.disown(first)
    process.wait_until(lambda: ask() != first, "a new token")


@pytest.mark.slow
def test_a_token_is_used_through_an_outage_until_it_expires(forward, issuer, application):
    issuer.changes = {"expires_in": 4}
    front = forward(TOKEN_CHECK_INTERVAL="1s")
    first = sent(front, application)
    issuer.down()
    front.process.wait_log(msg="dependency failing")
    assert sent(front, application) == first
    front.process.wait_until(lambda: front.get().status == 503, "the expiry")
    assert front.process.probe().status == 200


def test_a_service_file_holds_the_start_only_until_the_issuer_answers(sidecar, issuer, file):
    issuer.asked = answer(503)
    process = sidecar(TOKEN_FILES=files(file))
    process.wait_retries(str(file))
    assert process.probe().status == 503
    issuer.asked = REFUSALS[0]
    process.ready()
    assert not file.exists()
    issuer.asked = answer(404)
    issuer.wait_calls(2)
    assert process.probe().status == 200
    issuer.asked = issuer.grant
    process.wait_until(file.exists, "the file")


def test_a_plain_file_beside_it_holds_the_start_until_it_exists(sidecar, issuer, file, tmp_path):
    issuer.asked = REFUSALS[0]
    plain = tmp_path / "token"
    process = sidecar(TOKEN_FILES=json.dumps([*json.loads(files(file)), {"path": str(plain)}]))
    process.wait_retries(str(file))
    assert process.probe().status == 503
    issuer.asked = lambda call: (REFUSALS[0] if "audience" in form_of(call) else issuer.grant)(call)
    process.ready()
    assert plain.exists() and not file.exists()


@pytest.mark.slow
def test_a_service_file_that_expires_does_not_fail_readiness(sidecar, issuer, file):
    issuer.changes = {"expires_in": 2}
    process = sidecar(TOKEN_FILES=files(file)).ready()
    assert file.read_text() in issuer.tokens
    issuer.down()
    process.wait_retries(str(file))
    assert process.probe().status == 200


def test_once_goes_on_without_a_refused_service_token(sidecar, issuer, file):
    issuer.asked = REFUSALS[0]
    assert "not for you" in sidecar("--once", TOKEN_FILES=files(file)).exits(0).stderr
    assert not file.exists()


def test_check_asks_for_a_forwards_token(sidecar, issuer, application, port):
    forwards = json.dumps([{"listen": port.address, "url": application.url, "service": SERVICE}])
    assert f"[+]forward {port.address} ok" in sidecar("check", FORWARDS=forwards).exits(0).stdout
    issuer.asked = REFUSALS[0]
    assert "not for you" in sidecar("check", FORWARDS=forwards).exits(1).stdout
