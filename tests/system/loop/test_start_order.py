"""The proxy waits for what it depends on, in one process, and says what it is waiting for."""

import signal

import pytest

from harness.nvcf import NVCF_ID
from harness.proxy import MINT
from harness.standin import Gate, answer, hang

NO_TIMED_RETRY = {"RETRY_INITIAL": "1h", "RETRY_MAX": "1h"}


def test_proxy_starts_before_the_metadata_service(plugin_proxy, metadata, plugin):
    metadata.down()
    proxy = plugin_proxy()
    proxy.wait_retries("metadata", 7)

    assert proxy.probe("/livez").text == "OK"
    assert proxy.probe("/healthz").text == "OK"
    assert proxy.probe().status == 503
    assert "metadata" in proxy.probe().text
    refused = proxy.mint()
    assert refused.refusal == (503, "not_ready")
    assert int(refused.headers["Retry-After"]) >= 1
    assert not plugin.sign_calls

    metadata.up()
    reply = proxy.ready().mint()
    assert reply.token == plugin.minted[-1]
    assert reply.json["issuer_service_id"] == NVCF_ID
    assert len(proxy.logs(msg="listening")) == 1


@pytest.mark.parametrize("first", ["metadata", "signer"])
def test_dependencies_appear_in_either_order(plugin_proxy, metadata, plugin, first):
    late = {"metadata": metadata.down(), "signer": plugin.down()}
    proxy = plugin_proxy()
    proxy.wait_retries("metadata")
    proxy.wait_retries("signer")

    late.pop(first).up()
    proxy.wait_until(lambda: f"[+]{first} ok" in proxy.probe("/readyz?verbose").text, first)
    assert proxy.probe().status == 503
    late.popitem()[1].up()
    assert proxy.ready().mint().token == plugin.minted[-1]


def test_hung_metadata_does_not_hold_up_the_signer_check(plugin_proxy, metadata):
    metadata.behaviour = hang
    proxy = plugin_proxy()
    proxy.wait_until(lambda: "[+]signer ok" in proxy.probe("/readyz?verbose").text, "the signer")
    assert not proxy.retries("metadata")


def test_first_request_after_an_outage_forces_an_attempt(key_proxy, metadata):
    metadata.script.append(answer(503))
    proxy = key_proxy(**NO_TIMED_RETRY)
    proxy.wait_log(dependency="metadata", attempt=1)
    assert proxy.verify(proxy.mint().token)["aud"]
    assert len(metadata.calls) == 2


def test_a_crowd_joins_the_attempt_in_flight(key_proxy, metadata, own):
    gate = metadata.behaviour = Gate(metadata.behaviour)
    proxy = key_proxy()
    gate.wait_held()
    callers = [own(proxy.connect()).send(MINT) for _ in range(20)]
    assert proxy.probe().status == 503
    gate.open()
    assert len({caller.receive().token for caller in callers}) == 20
    assert len(metadata.calls) == 1


@pytest.mark.slow
def test_a_caller_is_refused_before_a_hung_attempt_ends(key_proxy, metadata):
    metadata.behaviour = hang
    proxy = key_proxy()
    assert proxy.mint().refusal == (503, "not_ready")
    assert not proxy.retries("metadata")


def test_callers_cannot_flood_a_failing_service(key_proxy, metadata, own):
    metadata.behaviour = answer(503)
    proxy = key_proxy(**NO_TIMED_RETRY)
    proxy.wait_log(dependency="metadata", attempt=1)
    callers = [own(proxy.connect()) for _ in range(50)]
    for caller in callers:
        caller.send(MINT)
    assert {caller.receive().refusal for caller in callers} == {(503, "not_ready")}
    assert 2 <= len(metadata.calls) <= 6


def test_no_caller_forces_an_attempt_during_retry_after(key_proxy, metadata):
    metadata.script.append(answer(429, headers={"Retry-After": 600}))
    proxy = key_proxy(**NO_TIMED_RETRY)
    proxy.wait_log(dependency="metadata", attempt=1)
    assert proxy.mint().refusal == (503, "not_ready")
    assert len(metadata.calls) == 1


def test_probes_never_cause_a_fetch(key_proxy, metadata):
    metadata.script.append(answer(503))
    proxy = key_proxy(**NO_TIMED_RETRY)
    proxy.wait_log(dependency="metadata", attempt=1)
    for _ in range(20):
        assert proxy.probe("/livez").status == 200
        assert proxy.probe("/readyz?verbose").status == 503
    proxy.stop()
    assert len(metadata.calls) == 1


def test_startup_timeout_ends_the_wait_and_names_what_was_awaited(key_proxy, metadata):
    metadata.down()
    proxy = key_proxy(STARTUP_TIMEOUT="300ms").exits(1)
    last = proxy.logs()[-1]
    assert last["level"] == "ERROR"
    assert "STARTUP_TIMEOUT" in str(last)
    assert "metadata" in str(last)


@pytest.mark.slow
def test_startup_timeout_is_forgotten_once_ready(plugin_proxy, metadata, plugin):
    proxy = plugin_proxy(STARTUP_TIMEOUT="3s", SIGNER_GRACE="1ms").ready()
    plugin.down()
    assert proxy.mint().status == 503
    proxy.unready()

    # A later process with the same timeout is the clock: once it has given up, ours has passed too.
    plugin_proxy(STARTUP_TIMEOUT="3s").exits(1)
    assert proxy.probe("/livez").status == 200


def test_sighup_does_not_end_a_waiting_proxy(key_proxy, metadata):
    metadata.down()
    proxy = key_proxy()
    proxy.wait_retries("metadata")
    proxy.send_signal(signal.SIGHUP)
    metadata.up()
    assert proxy.ready().mint().token
