"""What a guard answers, what the application gets to see, and what is logged and counted."""

import socket
import time

import pytest

from harness.client import Connection
from harness.crypto import new_key
from harness.guards import claims_of, resigned
from harness.limits import metric
from harness.proxy import ISSUER
from harness.services import CALLER, SERVICE, TOKEN_HEADER, allow, service, subject_of
from harness.standin import send_raw

OPEN = {"anonymous": True, "requests": ["GET /healthz"]}
READER = allow(CALLER, "GET /reports/*")
CHALLENGE = f'Bearer realm="{SERVICE}"'


@pytest.fixture
def started(platform):
    return platform.start(service(READER, OPEN), service(allow(CALLER), name="finance/other"))


@pytest.fixture
def guard(started, application):
    return started.guard(application.url)


@pytest.fixture
def token(started):
    return started.token()


def send_fields(guard, target, *fields):
    """A GET with these header lines, which may repeat a name."""
    lines = [f"GET {target} HTTP/1.1", "Host: x", *fields, "", ""]
    with Connection(guard.url) as connection:
        return connection.send("\r\n".join(lines).encode()).receive()


def test_policy_decides_each_request_on_a_connection(guard, token, application):
    shown = {TOKEN_HEADER: f"Bearer {token}"}
    with Connection(guard.url) as connection:
        assert connection.request("GET", "/reports/1?a=b", None, shown).json["target"] == "/reports/1?a=b"
        nobody = connection.request("GET", "/reports/1")
        assert (nobody.status, nobody.headers["WWW-Authenticate"]) == (401, CHALLENGE)
        for method, target in ("DELETE", "/reports/1"), ("GET", "/admin"), ("GET", "/reports/../admin"):
            assert connection.request(method, target, None, shown).refusal == (403, "access_denied")
        assert connection.request("GET", "/healthz").status == 200
    assert [call.target for call in application.calls] == ["/reports/1?a=b", "/healthz"]


def test_bad_tokens_are_refused_but_pass_where_anyone_may(guard, started, token, key_file, application):
    key = key_file.read_text()
    assert guard.get("/reports/1", resigned(token, key)).status == 200
    bad = {"forged": resigned(token, new_key()),
           "expired": resigned(token, key, exp=int(time.time()) - 120),
           "early": resigned(token, key, nbf=int(time.time()) + 600),
           "a rule's": resigned(token, key, iss=ISSUER),
           "another service's": started.token(name="finance/other"),
           "an identity": started.identity(),
           "no JWT": "junk"}
    for kind, each in bad.items():
        reply = guard.get("/reports/1", each)
        assert reply.refusal == (401, "invalid_token"), kind
        assert reply.headers["WWW-Authenticate"] == CHALLENGE + ', error="invalid_token"'
        assert guard.get("/healthz", each).status == 200
        assert "X-Auth-Subject" not in application.calls[-1].headers
    assert [call.target for call in application.calls].count("/reports/1") == 1


def test_token_is_taken_from_its_own_header_or_else_from_authorization(guard, token, application):
    assert send_fields(guard, "/reports/1", f"authorization: bearer  {token}").status == 200
    assert application.calls[-1].headers["X-Auth-Subject"] == subject_of(CALLER)
    assert "Authorization" not in application.calls[-1].headers
    own = f"{TOKEN_HEADER}: Bearer {token}"
    for fields in [f"{TOKEN_HEADER}: Bearer junk", f"Authorization: Bearer {token}"], [own, own], [
            f"{TOKEN_HEADER}: {token}"]:
        assert "invalid_token" in send_fields(guard, "/reports/1", *fields).headers["WWW-Authenticate"]


def test_any_other_authorization_is_the_applications(guard, started, token, application):
    for value in "Basic dTpw", "Bearer opaque", f"Bearer {started.identity()}":
        assert guard.get("/", None, {"Authorization": value}).headers["WWW-Authenticate"] == CHALLENGE
        for target, shown in ("/reports/1", token), ("/healthz", None):
            assert guard.get(target, shown, {"Authorization": value}).status == 200
            assert application.calls[-1].headers.get_all("Authorization") == [value]


def test_no_service_token_reaches_the_application(guard, started, token, application):
    own, other = f"{TOKEN_HEADER}: Bearer {token}", started.token(name="finance/other")
    for fields in ([own], [own, own], [f"X_Service.Authorization: Bearer {token}"],
                   [own, f"Authorization: Bearer {token}"], [own, f"Authorization: Bearer {other}"],
                   [f"Authorization: Bearer {other}"], [f"Authorization: Token {token}"],
                   [f"Authorization: Bearer\t{token}"], [f"Authorization: Bearer a, Bearer {token}"]):
        assert send_fields(guard, "/healthz", *fields).status == 200
        assert "eyJ" not in str(application.calls[-1].headers), fields
    seen = len(application.calls)
    twice = "Authorization: Basic dTpw", f"Authorization: Bearer {token}"
    assert send_fields(guard, "/healthz", *twice).status == 400
    assert len(application.calls) == seen


@pytest.mark.parametrize("has_token", [True, False])
def test_client_cannot_write_what_the_application_believes(guard, token, application, has_token):
    never = ["X-Auth-Subject", "x-auth-scopes", "X_Auth_Subject", "X.Auth.Subject", "FORWARDED", "X-Real-IP",
             "x_real_ip", "X-Forwarded-For", "X_Forwarded_For"]
    trusted = ["X-Forwarded-Host", "X_Forwarded_Proto"]
    fields = [f"{name}: forged" for name in [*never, *trusted, "X-Author"]]
    fields += ["Connection: X-Auth-Subject, X-Forwarded-For"]
    fields += [f"{TOKEN_HEADER}: Bearer {token}"] * has_token
    assert send_fields(guard, "/healthz", *fields).status == 200
    seen = application.calls[-1].headers
    assert [name for name, value in seen.items() if value == "forged"] == [*trusted * has_token, "X-Author"]
    assert seen.get_all("X-Forwarded-For") == ["127.0.0.1"]
    assert seen.get_all("X-Auth-Subject", []) == [subject_of(CALLER)] * has_token
    assert seen["Host"] == "x"


def test_subject_is_encoded_for_its_header(platform, application):
    platform.start(service({"subjects": ["idp:*"], "requests": ["*"]}))
    guard = platform.guard(application.url, GUARD_HOST="localhost:11434")
    assert guard.get("/", platform.token(platform.outsider("zoë 100%"))).status == 200
    assert application.calls[-1].headers["X-Auth-Subject"] == "idp:zo%C3%AB%20100%25"
    assert application.calls[-1].headers.get_all("Host") == ["localhost:11434"]


def test_application_that_fails_is_a_502(guard, token, application):
    application.script.append(send_raw(b"nonsense\r\n\r\n"))
    assert guard.get("/reports/1", token).status == 502
    application.down()
    assert guard.get("/reports/2", token).status == 502
    assert guard.process.wait_log(msg="application failed", path="/reports/2")["reason"]
    assert metric(guard.process, "guard_upstream_failures_total") == 2
    application.up()
    assert guard.get("/reports/3", token).status == 200


def test_audit_passes_on_what_it_would_refuse(platform, application):
    guard = platform.start(service(READER, mode="audit")).guard(application.url)
    assert guard.get("/secret").status == 200
    assert "X-Auth-Subject" not in application.calls[-1].headers
    assert guard.get("/secret", platform.token("shop/cart")).status == 200
    assert application.calls[-1].headers["X-Auth-Subject"] == subject_of("shop/cart")
    guard.process.wait_log(msg="request refused", mode="audit", outcome="unauthorized")
    guard.process.wait_log(msg="request refused", mode="audit", caller=subject_of("shop/cart"))
    assert metric(guard.process, "guard_requests_total", outcome="unauthorized", caller="(none)") == 1
    assert metric(guard.process, "guard_requests_total", outcome="forbidden") == 1
    assert metric(guard.process, "guard_audit_mode") == 1


@pytest.mark.parametrize("setting, paths", [
    (None, ["/reports/1"]), ("all", ["/reports/1", "/reports/2", "/healthz"])])
def test_admissions_are_logged_as_asked(started, token, application, setting, paths):
    guard = started.guard(application.url, GUARD_LOG=setting)
    for target, shown in ("/reports/1?key=hush", token), ("/reports/2", token), ("/healthz", None):
        assert guard.get(target, shown).status == 200
    assert metric(guard.process, "guard_requests_total", caller=subject_of(CALLER), outcome="admitted") == 2
    assert metric(guard.process, "guard_request_duration_seconds_count") == 3
    lines = guard.process.stop().logs(msg="request admitted")
    assert [line["path"] for line in lines] == paths
    assert {"caller": subject_of(CALLER), "peer": "127.0.0.1", "method": "GET", "entry": "allow[0]",
            "jti": claims_of(token)["jti"]}.items() <= lines[0].items()
    assert "hush" not in guard.process.stderr


def test_refusals_are_rationed_and_a_flood_hides_no_caller(guard, token):
    with Connection(guard.url) as connection:
        for _ in range(200):
            assert connection.request("GET", f"/{token}").status == 401  # which no log may show
    assert guard.get("/admin", token).status == 403
    assert guard.process.wait_log(msg="request refused", outcome="forbidden", path="/admin")["reason"]
    assert 20 <= len(guard.process.logs(outcome="unauthorized")) < 60
    assert metric(guard.process, "guard_requests_total", outcome="unauthorized") == 200


@pytest.mark.slow
def test_metrics_name_at_most_256_callers(platform, application, key_file):
    guard = platform.start(service({"subjects": ["idp:*"], "requests": ["/x"]})).guard(application.url)
    token, key = platform.token(platform.outsider()), key_file.read_text()
    for number in range(300):
        assert guard.get("/", resigned(token, key, sub=f'idp:"{number}')).status == 403
    guard.get("/")
    assert guard.process.probe("/metrics").text.count("\ntoken_issuer_guard_requests_total{") == 256
    assert metric(guard.process, "guard_requests_total", caller="(other)") == 300 - 254


def test_guard_listens_on_each_address(started, token, application):
    first, second = started.endpoint(), started.endpoint()
    started.guard(application.url, GUARD_ADDR=f"{first.address}, {second.address}")
    assert [each.get("/reports/1", token).status for each in (first, second)] == [200, 200]


def test_port_is_never_shared(started, application):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as rival:
        taken = f"127.0.0.1:{rival.getsockname()[1]}"
        process = started.guard(application.url, wait=False, GUARD_ADDR=taken).process.exits(2)
    assert all(part in process.stderr for part in ("GUARD_ADDR", taken, "listen on 127.0.0.1 only"))


@pytest.mark.parametrize("listen, upstream, cause", [
    ("127.0.0.1:PORT", "http://127.0.0.1:PORT", "leads back"),
    (":PORT", "http://localhost:PORT", "leads back"),
    ("[::1]:PORT", "http://LOCALHOST:PORT/", "leads back"),
    ("0.0.0.0:PORT", "http://127.0.0.2:PORT", "leads back"),
    ("127.0.0.2:PORT", "http://127.0.0.1:PORT/app", "path"),
    ("127.0.0.2:PORT", "https://127.0.0.1:PORT", "http://")])
def test_upstream_that_cannot_work_is_refused(platform, port, listen, upstream, cause):
    listen, upstream = (each.replace("PORT", str(port.number)) for each in (listen, upstream))
    process = platform.guard(upstream, wait=False, GUARD_ADDR=listen).process.exits(2)
    assert "GUARD_UPSTREAM" in process.stderr and cause in process.stderr


def test_guard_may_have_the_applications_port_on_another_address(started, token, application):
    address = f"127.0.0.2:{application.port.number}"
    started.guard(f"http://localhost:{application.port.number}", GUARD_ADDR=address)
    with Connection(f"http://{address}") as connection:
        assert connection.request("GET", "/reports/1").status == 401
        assert connection.request("GET", "/reports/1", None, {TOKEN_HEADER: f"Bearer {token}"}).status == 200
