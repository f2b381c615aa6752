"""A sidecar with a guard and forwards, from `check` to its stop."""

import json
import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from harness.client import accepts_connections
from harness.proxy import BINARY, ISSUER
from harness.services import SERVICE, Application, allow, service
from harness.standin import Gate, Server
from harness.support import PATIENCE

AUDIENCE = f"svc://{SERVICE}"
OTHER = "ops/metrics"


@pytest.fixture
def issuing(platform):
    return platform.start(service(allow("shop/web")), service(allow(SERVICE), name=OTHER))


def both(platform, upstream, name=OTHER):
    """The settings of a guard and a forward, and their endpoints."""
    guard, forward = platform.endpoint(), platform.endpoint()
    entry = {"listen": forward.address, "url": upstream, "service": name}
    return {"GUARD_SERVICE": SERVICE, "GUARD_ADDR": guard.address, "GUARD_UPSTREAM": upstream,
            "FORWARDS": json.dumps([entry])}, guard, forward


def audience_of(token):
    return jwt.decode(token, options={"verify_signature": False})["aud"]


def test_it_opens_only_its_listeners_and_asks_only_for_its_tokens(issuing, application):
    settings, guard, forward = both(issuing, application.url)
    sidecar = issuing.sidecar(SERVICE, **settings).ready()
    assert forward.get().status == 200 and guard.get().status == 401
    assert len(sidecar.logs(msg="listening")) == 3 and not sidecar.logs(listener="main")
    assert [line["audiences"] for line in issuing.issuer.logs(msg="token issued")] == [[f"svc://{OTHER}"]]
    assert not issuing.issuer.logs(msg="token refused")
    assert "[+]guard ok" in sidecar.probe("/readyz?verbose").body.decode()
    assert {"guard", "forward"} <= {each["kind"] for each in sidecar.probe("/statusz").json["dependencies"]}
    subprocess.run([BINARY, "probe"], env={"PROBE_ADDR": sidecar.address("probe")}, check=True)


def test_a_token_listener_beside_a_guard_does_not_decide_readiness(issuing, application):
    sidecar = issuing.guard(application.url, LISTEN_ADDR="127.0.0.1:0").process
    assert sidecar.mint().status != 200
    assert sidecar.probe().status == 200
    for route in "/.well-known/jwks.json", "/.well-known/openid-configuration", "/auth/x":
        assert sidecar.get(route).status < 500


def test_a_pods_addresses_share_a_port_and_one_series_of_metrics(issuing, application):
    guard = issuing.endpoint()
    sidecar = issuing.guard(application.url, GUARD_ADDR=f"[127.0.0.1,127.0.0.2]:{guard.port}").process
    assert guard.get().status == 401 and accepts_connections(f"http://127.0.0.2:{guard.port}")
    series = [line.rpartition(" ")[0] for line in sidecar.probe("/metrics").body.decode().splitlines()
              if not line.startswith("#")]
    assert len(series) == len(set(series)) and 'token_issuer_connections{listener="guard"}' in series
    assert any(name.startswith("token_issuer_guard_") for name in series)


@pytest.mark.parametrize("name, code, line", [(OTHER, 0, "[+]signer"), ("ops/unknown", 1, "[-]signer")])
def test_check_tries_the_view_and_each_token_and_opens_no_port(issuing, application, name, code, line):
    settings, _, _ = both(issuing, application.url, name)
    taken = application.url.removeprefix("http://")
    settings.update(GUARD_ADDR=taken, GUARD_UPSTREAM="http://127.0.0.1:1")
    output = issuing.sidecar(SERVICE, "check", **settings).exits(code).stdout
    assert f"[+]guard {SERVICE} ok" in output and line in output


@pytest.mark.parametrize("setting", ["GUARD_ADDR", "FORWARDS"])
def test_a_port_that_is_taken_names_its_setting(issuing, application, own, setting):
    settings, guard, forward = both(issuing, application.url)
    taken = own(Application()).up().url.removeprefix("http://")
    settings[setting] = settings[setting].replace(guard.address, taken).replace(forward.address, taken)
    (line,) = issuing.sidecar(SERVICE, **settings).exits(2).logs(msg="bad setting")
    assert line["error"].startswith(setting) and taken in line["error"]


def test_a_forward_serves_the_application_until_the_guard_has_drained(issuing, application):
    settings, guard, forward = both(issuing, application.url)
    sidecar = issuing.sidecar(SERVICE, **settings, SHUTDOWN_TIMEOUT="60s").ready()
    gate = Gate(application.describe)
    application.script.append(gate)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(guard.get, "/slow", issuing.token())
        gate.wait_held()
        sidecar.send_signal()
        sidecar.wait_until(lambda: not accepts_connections(guard.url), "the guard to stop listening")
        assert forward.get().status == 200
        gate.open()
        assert slow.result().status == 200
    assert not sidecar.exits(0).logs(msg="SHUTDOWN_TIMEOUT is over")


@pytest.mark.parametrize("timeout", ["60s", "50ms"])
@pytest.mark.parametrize("side", ["guard", "forward"])
def test_a_request_in_flight_has_until_the_timeout(issuing, application, side, timeout):
    settings, guard, forward = both(issuing, application.url)
    sidecar = issuing.sidecar(SERVICE, **settings, SHUTDOWN_TIMEOUT=timeout).ready()
    endpoint = guard if side == "guard" else forward
    gate = application.behaviour = Gate(application.describe)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(endpoint.get, "/slow", issuing.token())
        gate.wait_held()
        sidecar.send_signal()
        if timeout == "60s":
            sidecar.wait_until(lambda: not accepts_connections(endpoint.url), "the listener to close")
            gate.open()
            assert slow.result().status == 200
        else:
            assert isinstance(slow.exception(PATIENCE), ConnectionError)
    assert bool(sidecar.exits(0).logs(msg="SHUTDOWN_TIMEOUT is over")) == (timeout == "50ms")
    gate.open()


def test_a_relayed_connection_counts_as_two_descriptors(issuing, application):
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    expected = (descriptors - min(descriptors // 2, 1024)) // 5  # the guard, the forward, and the probes
    if expected >= 1000000:
        pytest.skip("the descriptor limit is above any MAX_CONNECTIONS")
    settings, _, _ = both(issuing, application.url)
    sidecar = issuing.sidecar(SERVICE, **settings, MAX_CONNECTIONS=1000000)
    assert sidecar.wait_log("MAX_CONNECTIONS is lowered")["connections"] == expected


def test_once_writes_a_services_token_and_starts_no_guard(issuing, application, tmp_path):
    settings, _, _ = both(issuing, application.url)
    files = json.dumps([{"path": str(tmp_path / "token"), "audiences": [AUDIENCE]}])
    assert not issuing.sidecar("shop/web", "--once", **settings, TOKEN_FILES=files).exits(0).logs(
        msg="listening")
    assert audience_of((tmp_path / "token").read_text().strip()) in (AUDIENCE, [AUDIENCE])


def test_once_does_not_wait_for_ever_for_a_services_token(issuing, tmp_path):
    files = json.dumps([{"path": str(tmp_path / "token"), "audiences": [AUDIENCE]}])
    issuing.issuer.stop()
    sidecar = issuing.sidecar("shop/web", "--once", TOKEN_FILES=files, STARTUP_TIMEOUT="500ms").exits(1)
    assert sidecar.logs()[-1]["error"] and not (tmp_path / "token").exists()


@pytest.mark.parametrize("caller, code", [("shop/web", 0), ("shop/other", 1)])
def test_the_token_command_prints_a_services_token_or_ends_at_a_refusal(issuing, caller, code):
    result = subprocess.run([BINARY, "token", "--audience", AUDIENCE, "--issuer-url", issuing.url + "/",
                             "--oauth-identity-file", issuing.identity_file(caller)],
                            env={}, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == code, result.stderr
    if code == 0:
        assert audience_of(result.stdout.strip()) in (AUDIENCE, [AUDIENCE])
    else:
        assert "STARTUP_TIMEOUT" not in result.stderr


def test_an_issuer_of_services_needs_no_audience_and_still_gives_every_token_one(platform):
    platform.start(service(allow("shop/web")), settings={"TOKEN_AUDIENCE": None})
    assert platform.token() and not platform.issuer.logs(msg="doubtful setting")
    platform.change(rules=[{"issuer": "in-cluster", "claims": {"sub": "*"}, "scopes": ["read"]}])
    assert audience_of(platform.ask(audience="").json["access_token"]) in (ISSUER, [ISSUER])


def test_check_ends_when_the_view_comes_after_a_forwards_refusal(platform, application, own):
    def slow_view(call):
        if call.method == "GET":
            time.sleep(0.3)  # the delay is the input: nothing shows that `check` has read the refusal
        call.reply(400, {"error": "invalid_request"})
    settings = {**both(platform, application.url)[0], "ISSUER_URL": own(Server(slow_view)).up().url}
    output = platform.sidecar(SERVICE, "check", **settings).exits(1).stdout
    assert "[-]guard" in output and "[-]signer" in output
