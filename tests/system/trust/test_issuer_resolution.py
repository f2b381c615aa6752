"""The three ways to resolve an issuer."""

import time
from datetime import datetime

import pytest

from harness.client import encode_request
from harness.limits import metric
from harness.standin import Gate, answer
from harness.trust import (
    EXCHANGE_ROUTE, FORM, NO_RETRIES, Provider, bearer, exchange, exchange_form, exchanged_claims,
    issuer_states, ready_gauge, resolved,
)

ON_DEMAND = {"resolve": "on-demand"}


@pytest.mark.parametrize("entry, readiness, refusal", [
    ({"resolve": "required", "attempts": 0}, 503, (503, "not_ready")),
    ({"resolve": "background"}, 200, (401, "issuer_unresolved")),
    ({}, 200, (401, "issuer_unresolved")),
    (ON_DEMAND, 200, (503, "issuer_unresolved")),
], ids=["required", "background", "default", "on-demand"])
def test_issuer_that_comes_up_late_serves_in_the_same_process(trusting, late_idp, entry, readiness, refusal):
    proxy = trusting(late_idp, entry=entry)
    proxy.wait_log(level="WARN", issuer=late_idp.issuer)
    proxy.wait_until(lambda: proxy.probe("/readyz?exclude=issuers").status == 200, "the other dependencies")
    assert proxy.probe().status == readiness
    assert proxy.probe("/livez").status == 200
    assert ready_gauge(proxy, late_idp) == 0
    assert metric(proxy, "issuer_keys", issuer=late_idp.issuer) == 0
    for ask in bearer, exchange:
        reply = ask(proxy, late_idp.token())
        assert reply.refusal == refusal
        assert late_idp.issuer in reply.json["error_description"]
        assert int(reply.headers["Retry-After"]) >= 1

    late_idp.up()
    proxy.wait_until(lambda: exchange(proxy, late_idp.token()).status == 200, "an exchange")
    assert exchanged_claims(resolved(proxy, late_idp), late_idp.token())["sub"] == "alice"
    assert ready_gauge(proxy, late_idp) == 1
    assert metric(proxy, "issuer_keys", issuer=late_idp.issuer) == 1


@pytest.mark.parametrize("attempts, expected", [(None, 5), (2, 2)])
def test_required_issuer_ends_the_process_when_out_of_attempts(trusting, idp, attempts, expected):
    idp.behaviour = answer(503)
    proxy = trusting(idp, entry={"resolve": "required", "attempts": attempts}).exits(1)
    assert len(idp.calls) == expected
    assert {"level": "ERROR", "dependency": idp.issuer}.items() <= proxy.logs()[-1].items()
    assert "503" in proxy.logs()[-1]["error"]


def test_required_issuer_with_a_wrong_path_ends_the_process_at_once(trusting, idp):
    idp.issuer += "/relams/main"
    proxy = trusting(idp, entry={"resolve": "required"}).exits(1)
    assert len(idp.calls) == 1
    assert proxy.logs()[-1]["dependency"] == idp.issuer


def test_callers_do_not_use_up_a_required_issuers_attempts(trusting, idp):
    idp.behaviour = answer(503)
    proxy = trusting(idp, entry={"resolve": "required", "attempts": 2}, RETRY_INITIAL="5m", RETRY_MAX="5m")
    proxy.wait_until(lambda: exchange(proxy, idp.token()) and len(idp.calls) >= 3, "two forced attempts")
    assert idp.issuer in proxy.probe("/readyz?verbose").text


def test_background_issuer_warns_of_every_retry_and_resolves_unasked(trusting, late_idp):
    proxy = trusting(late_idp)
    proxy.wait_retries(late_idp.issuer, 7)
    late_idp.up()
    retries = resolved(proxy, late_idp).retries(late_idp.issuer)
    assert [line["attempt"] for line in retries] == list(range(1, len(retries) + 1))
    assert {(line["level"], line["issuer"]) for line in retries} == {("WARN", late_idp.issuer)}
    assert all(line["error"] and line["next_delay"] for line in retries)


def test_statusz_shows_the_error_and_the_next_attempt(trusting, idp):
    idp.behaviour = answer(503)
    started = time.time()
    proxy = trusting(idp, **NO_RETRIES)
    proxy.wait_log(level="WARN", issuer=idp.issuer)
    state = issuer_states(proxy.ready())[idp.issuer]
    assert {"state": "waiting", "attempts": 1, "usable": False}.items() <= state.items()
    assert "HTTP 503" in state["last_error"]
    assert started + 239 <= datetime.fromisoformat(state["next_attempt"]).timestamp() <= time.time() + 301

    idp.behaviour = idp.route
    assert exchange(proxy, idp.token()).status == 200
    state = issuer_states(proxy)[idp.issuer]
    assert {"state": "ready", "attempts": 2, "usable": True, "last_error": None}.items() <= state.items()


def test_unresolved_issuer_is_told_from_one_never_configured(trusting, late_idp, idp):
    proxy = trusting(late_idp).ready()
    waiting, stranger = bearer(proxy, late_idp.token()), bearer(proxy, idp.token())
    assert waiting.refusal == (401, "issuer_unresolved")
    assert "configured but not resolved yet" in waiting.text
    assert waiting.headers["WWW-Authenticate"].startswith("Bearer ")
    assert stranger.refusal == (401, "invalid_token")
    assert "not configured" in stranger.text
    assert exchange(proxy, idp.token()).refusal == (400, "invalid_request")
    assert idp.connections == 0


@pytest.mark.parametrize("resolve", ["background", "on-demand"])
def test_optional_issuer_outlives_a_permanent_failure(trusting, idp, resolve):
    idp.behaviour = answer(404)
    proxy = trusting(idp, entry={"resolve": resolve})
    assert "404" in proxy.wait_log(level="ERROR", issuer=idp.issuer)["error"]
    idp.behaviour = idp.route
    proxy.wait_until(lambda: exchange(proxy, idp.token()).status == 200, "an exchange")


@pytest.mark.slow
def test_hanging_issuer_holds_up_no_other(key_proxy, trust_file, idp, own):
    hanging = own(Provider()).up()
    hanging.behaviour = gate = Gate(hanging.route)
    entries = [hanging.entry(subject_prefix="a:"), idp.entry(subject_prefix="b:")]
    proxy = resolved(key_proxy(TRUST_FILE=trust_file.write(entries, [idp.rule()])), idp)
    gate.wait_held()
    assert exchange(proxy, hanging.token()).refusal == (401, "issuer_unresolved")
    assert exchange(proxy, idp.token()).status == 200


def test_on_demand_issuer_has_no_timer_and_spaces_its_attempts(trusting, idp):
    idp.behaviour = answer(503)
    proxy = trusting(idp, entry=ON_DEMAND, **NO_RETRIES).ready()
    proxy.wait_log(level="WARN", issuer=idp.issuer)
    assert issuer_states(proxy)[idp.issuer]["next_attempt"] is None
    replies = [exchange(proxy, idp.token()) for _ in range(10)]
    assert {reply.refusal for reply in replies} == {(503, "issuer_unresolved")}
    assert int(replies[-1].headers["Retry-After"]) > 200
    assert len(idp.calls) == 2


def test_crowd_causes_one_fetch_of_an_on_demand_issuer(trusting, late_idp, own):
    proxy = trusting(late_idp, entry=ON_DEMAND).ready()
    proxy.wait_log(level="WARN", issuer=late_idp.issuer)
    late_idp.on_keys = gate = Gate(late_idp.list_keys)
    late_idp.up()
    request = encode_request("POST", EXCHANGE_ROUTE, exchange_form(late_idp.token()), FORM)
    crowd = [own(proxy.connect()) for _ in range(50)]
    for connection in crowd:
        connection.send(request)
    gate.wait_held()
    gate.open()
    assert [connection.receive().status for connection in crowd] == [200] * 50
    assert (len(late_idp.calls), late_idp.key_fetches) == (2, 1)


@pytest.mark.slow
def test_stop_answers_a_request_that_waits_for_its_issuer(trusting, late_idp, own):
    proxy = trusting(late_idp, entry=ON_DEMAND).ready()
    proxy.wait_log(level="WARN", issuer=late_idp.issuer)
    late_idp.behaviour = gate = Gate(late_idp.route)
    request = encode_request("POST", EXCHANGE_ROUTE, exchange_form(late_idp.up().token()), FORM)
    connection = own(proxy.connect()).send(request)
    gate.wait_held()
    proxy.stop()
    assert connection.receive().status == 503


def test_issuer_listed_twice_is_a_settings_error(key_proxy, trust_file, idp):
    entries = [idp.entry(subject_prefix="a:"), idp.entry(subject_prefix="b:", resolve="required")]
    proxy = key_proxy(TRUST_FILE=trust_file.write(entries, [])).exits(2)
    assert f"issuers[1].url: {idp.issuer} is listed twice" in proxy.stderr
    assert idp.connections == 0
