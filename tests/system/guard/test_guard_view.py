"""How a guard keeps its view, and what a change or an outage does to requests and streams."""

import time
from pathlib import Path

import pytest

from harness.client import Connection, encode_request
from harness.crypto import new_key, pem
from harness.guards import Front, Stream, claims_of, refresh, resigned, with_unknown_key
from harness.limits import KIB, NEWER_LIBRARIES_KIB, library_data, memory, metric
from harness.services import CALLER, SERVICE, TOKEN_HEADER, allow, service, subject_of
from harness.standin import Gate, answer, hang_up, redirect
from harness.support import replace_file
from harness.wall_clock import HOUR, WallClock

pytestmark = pytest.mark.slow

OPEN = {"anonymous": True, "requests": ["/open"]}


@pytest.fixture
def front(platform, own):
    return own(Front(platform)).up()


@pytest.fixture
def clock(tmp_path):
    return WallClock(tmp_path)


def is_unavailable(guard, token=None):
    reply = guard.get("/open", token)
    return reply.status == 503 and int(reply.headers["Retry-After"]) > 0


def test_change_and_revocation_arrive_within_6_s_and_cut_streams(platform, application, own):
    callers = ["shop/kept", "shop/removed", "shop/narrowed", "shop/revoked"]
    guard = platform.start(service(allow(callers), OPEN)).guard(application.url)
    tokens = [platform.token(caller) for caller in callers]
    kept, *cut = [own(Stream(guard, application, token)) for token in tokens]
    cut.append(own(Stream(guard, application, None, "/open")))
    began = time.monotonic()
    platform.change(service(allow(["shop/kept", "shop/revoked"]), allow("shop/narrowed", "GET /new")),
                    revoked=[{"claims": {"sub": subject_of("shop/revoked")}}])
    for stream in cut:
        stream.wait_cut()
    print(f"the streams were cut after {time.monotonic() - began:.1f} s")
    assert time.monotonic() - began < 6
    assert kept.flows()
    kept.close()
    assert [guard.get("/events", token).status for token in tokens] == [200, 403, 403, 401]
    assert guard.get("/new", tokens[2]).status == 200
    assert metric(guard.process, "guard_cuts_total") == 4
    guard.process.wait_log(msg="request cut", caller=subject_of("shop/removed"), path="/events")


def test_stream_outlives_its_token_but_not_its_revocation(platform, application, own, clock):
    platform.start(service(allow(CALLER)), settings={"TOKEN_TTL": "5m"})
    guard = platform.guard(application.url, **clock.settings)
    token = platform.token()
    stream = own(Stream(guard, application, token))
    clock.jump(claims_of(token)["exp"] - int(time.time()) + 120)
    guard.process.wait_log(msg="the clock jumped forwards")
    platform.change(service(allow(CALLER), allow("shop/cart")))
    refresh(guard, token)
    guard.process.wait_log(msg="view loaded", entries=2)
    assert guard.get("/", token).status == 401
    assert stream.flows()
    platform.change(revoked=[{"claims": {"jti": claims_of(token)["jti"]}}])
    refresh(guard, token)
    stream.wait_cut()


def test_no_request_fails_until_the_issuer_has_been_dead_for_an_hour(platform, application, own, clock):
    guard = platform.start(service(allow(CALLER), OPEN)).guard(application.url, **clock.settings)
    seen, *unseen = [platform.token(platform.identity(exp=int(time.time()) + HOUR)) for _ in range(11)]
    stream = own(Stream(guard, application, seen))
    platform.issuer.stop()
    for token in unseen:
        clock.jump(60)
        assert [guard.get("/", each).status for each in (seen, token)] == [200, 200]
    guard.process.wait_log(msg="dependency failing", dependency=SERVICE)
    assert metric(guard.process, "guard_view_age_seconds") >= 600
    clock.set(HOUR - 60)
    guard.process.wait_retries(SERVICE, 10)
    assert (guard.process.probe().status, guard.get("/open").status, stream.flows()) == (200, 200, True)

    clock.set(HOUR)
    assert is_unavailable(guard, seen)
    assert "[-]guard" in guard.process.unready().probe("/readyz?verbose").text
    stream.wait_cut()
    platform.start()
    guard.process.ready()
    assert guard.get("/open").status == 200


def test_audit_goes_on_with_a_view_of_any_age(platform, application, own, clock):
    guard = platform.start(service(mode="audit")).guard(application.url, **clock.settings)
    stream = own(Stream(guard, application))
    platform.issuer.stop()
    clock.jump(2 * HOUR)
    guard.process.unready()
    assert guard.get("/").status == 200 and stream.flows()
    stream.close()


def test_age_includes_the_issuers_own(platform, application, front):
    token = platform.start(service(allow(CALLER))).token()
    front.age = HOUR - 60
    guard = platform.guard(application.url, ISSUER_URL=front.url)
    assert HOUR - 60 <= metric(guard.process, "guard_view_age_seconds") < HOUR
    assert guard.get("/", token).status == 200
    front.age = HOUR
    refresh(guard, token)
    assert is_unavailable(guard, token)
    assert "has not confirmed" in guard.process.probe("/readyz?verbose").text
    front.age = None
    guard.process.ready()
    assert guard.get("/", token).status == 200


def test_a_replica_that_lags_neither_brings_back_a_grant_nor_drops_the_view(platform, application, front):
    def show(age, *services):
        front.age = age
        platform.change(*services)
        before = len(front.statuses)
        refresh(guard, token)
        guard.process.wait_until(lambda: len(front.statuses) > before + 1, "the guard to ask again")
        return guard.get("/", token).status

    token = platform.start(service(allow(CALLER))).token()
    platform.change(service(allow("shop/other")))
    guard = platform.guard(application.url, ISSUER_URL=front.url)
    assert show(120, service(allow(CALLER))) == 403
    assert show(120, service(name="finance/other")) == 403
    guard.process.wait_log("is behind one that answered before")
    assert show(30, service(name="finance/other")) == 503
    assert show(120, service(allow(CALLER))) == 503
    front.age = 30
    guard.process.ready()
    assert guard.get("/", token).status == 200


def test_view_is_asked_for_conditionally_on_one_connection_with_the_current_identity(
        platform, application, own, authority):
    front = own(Front(platform, authority.server_context())).up()
    token = platform.start(service(allow(CALLER))).token()
    guard = platform.guard(application.url, ISSUER_URL=front.url, OAUTH_CA_FILE=authority.file)
    renewed = platform.identity("finance/renewed")
    replace_file(Path(guard.process.settings["OAUTH_IDENTITY_FILE"]), renewed + "\n")
    refresh(guard, token)
    assert (front.statuses[:2], front.connections) == ([200, 304], 1)
    assert {call.target for call in front.calls} == {f"/services/{SERVICE}/view"}
    assert front.calls[-1].headers["Authorization"] == f"Bearer {renewed}"


def test_no_other_reply_drops_the_view(platform, application, front):
    token = platform.start(service(allow(CALLER))).token()
    guard = platform.guard(application.url, ISSUER_URL=front.url)
    replies = [hang_up, answer(404), answer(403, "<html>"), answer(401, {"error": "invalid_token"}),
               answer(429, {"error": "rate_limited"}, {"Retry-After": 3600}),
               answer(503, {"error": "not_ready"}), answer(200, {"version": 999}), answer(200, "{"),
               answer(200, " " * (17 << 20)), redirect(application.url + "/elsewhere"), answer(404)]
    last = Gate(front.pass_on)
    front.script.extend([*replies, last])
    refresh(guard, token)
    last.wait_held()
    assert (guard.process.probe().status, guard.get("/", token).status) == (200, 200)
    last.open()
    assert len(guard.process.logs(msg="view loaded")) == len(application.calls) == 1


def test_rejected_policy_leaves_the_last_good_one_in_force(platform, application):
    guard = platform.start(service(allow(CALLER, "GET /a"))).guard(application.url)
    token = platform.token()
    platform.write(services=[service(allow(CALLER), allow(CALLER, "no pattern"))])
    platform.issuer.wait_log("requests", level="ERROR")
    refresh(guard, token)
    assert [guard.get(target, token).status for target in ("/a", "/b")] == [200, 403]


@pytest.mark.parametrize("error, changes", [("unknown_service", {"name": "finance/other"}),
                                            ("not_a_guard", {"guards": [subject_of("ops/other")]})])
def test_issuer_can_withdraw_the_view_and_give_it_back(platform, application, own, error, changes):
    guard = platform.start(service(allow(CALLER), mode="audit")).guard(application.url)
    token = platform.token()
    stream = own(Stream(guard, application, token))
    platform.change(service(allow(CALLER), **changes))
    refresh(guard, token)
    stream.wait_cut()
    assert is_unavailable(guard, token)
    assert error in guard.process.unready().probe("/readyz?verbose").text
    platform.change(service(allow(CALLER)))
    guard.process.ready()
    assert guard.get("/", token).status == 200


def test_guard_may_start_before_its_identity_the_issuer_and_the_policy(platform, application, tmp_path):
    identity = tmp_path / "late-identity"
    guard = platform.guard(application.url, wait=False, OAUTH_IDENTITY_FILE=identity).listening()
    guard.process.wait_log("OAUTH_IDENTITY_FILE", msg="waiting for dependency")
    replace_file(identity, platform.identity(SERVICE))
    guard.process.wait_log(platform.url, msg="waiting for dependency")
    platform.start(service(name="finance/other"))
    guard.process.wait_log("unknown_service", msg="waiting for dependency")
    assert is_unavailable(guard) and guard.process.probe().status == 503
    platform.change(service(OPEN))
    guard.process.ready()
    assert guard.get("/open").status == 200
    assert not platform.issuer.logs(msg="token issued")


def test_first_token_of_a_new_key_is_admitted_and_the_old_keys_are_not(platform, application, key_file):
    guard = platform.start(service(allow(CALLER))).guard(application.url)
    old = platform.token()
    assert guard.get("/", old).status == 200
    replace_file(key_file, pem(new_key()))
    platform.issuer.stop()
    assert guard.get("/", platform.start().token()).status == 200
    assert guard.get("/", old).status == 401


def test_unknown_keys_ask_at_most_once_a_second(platform, application, front, own):
    token = platform.start(service(allow(CALLER))).token()
    guard = platform.guard(application.url, ISSUER_URL=front.url)
    request = encode_request("GET", "/", None, {TOKEN_HEADER: f"Bearer {with_unknown_key(token)}"})
    began = time.monotonic()
    crowd = [own(Connection(guard.url)).send(request * 2) for _ in range(30)]
    crowd.pop().reset()
    assert {connection.receive().status for connection in crowd * 2} == {401}
    assert 2 <= len(front.calls) <= 3 + (time.monotonic() - began) * 1.25


def test_request_waits_only_briefly_for_an_issuer_that_hangs(platform, application, front, own):
    token = platform.start(service(allow(CALLER))).token()
    guard = platform.guard(application.url, ISSUER_URL=front.url, SHUTDOWN_TIMEOUT="10ms")
    front.behaviour = gate = Gate(hang_up)
    request = encode_request("GET", "/", None, {TOKEN_HEADER: f"Bearer {with_unknown_key(token)}"})
    waiting = own(Connection(guard.url)).send(request)
    gate.wait_held()
    assert guard.get("/", token).status == 200
    assert waiting.receive().status == 401
    assert not guard.process.retries(SERVICE), "it waited until the fetch gave up"
    waiting.send(request)
    guard.process.stop()
    gate.open()


def test_flood_of_forged_tokens_holds_up_no_known_caller_and_no_probe(platform, application, own):
    token = platform.start(service(allow(CALLER))).token()
    guard = platform.guard(application.url)
    assert guard.get("/", token).status == 200
    request = encode_request("GET", "/", None, {TOKEN_HEADER: f"Bearer {resigned(token, new_key())}"})
    for connection in [own(Connection(guard.url)) for _ in range(300)]:
        connection.send(request * 60)
    assert (guard.get("/", token).status, guard.process.probe("/livez").status) == (200, 200)
    assert metric(guard.process, "guard_requests_total", outcome="unauthorized") < 300 * 60 / 2


def test_check_fetches_the_view_and_opens_no_port(platform, application):
    platform.start(service(allow(CALLER)))
    settings = {"GUARD_ADDR": application.port.address, "GUARD_UPSTREAM": platform.endpoint().url}
    assert "mode enforce, entries: 1" in platform.sidecar(
        SERVICE, "check", GUARD_SERVICE=SERVICE, **settings).exits(0).stdout
    assert "not_a_guard" in platform.sidecar(
        CALLER, "check", GUARD_SERVICE=SERVICE, **settings).exits(1).stdout


def test_idle_guard_is_small(release_build, platform, application):
    guard = platform.start(service(allow(CALLER))).guard(application.url)
    token = platform.token()
    assert guard.get("/", token).status == 200
    for _ in range(3):  # which takes two seconds, in which freed memory is returned
        refresh(guard, token)
    anonymous, libraries = memory(guard.process, "RssAnon") // KIB, library_data(guard.process) // KIB
    print(f"{anonymous} KiB of anonymous memory, {libraries} of it the libraries'")
    # The libraries' part changes with the distribution. On Debian 12 it is the other half of 2 MiB.
    assert 0 < anonymous - libraries < 1000 + NEWER_LIBRARIES_KIB
