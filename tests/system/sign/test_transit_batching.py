"""Batches, the queue's bound, and answers that must not become tokens."""

import json
import resource
import select

import pytest

from harness.client import encode_request
from harness.limits import MIB
from harness.proxy import ISSUER, KEYS_ROUTE, MINT, verify
from harness.standin import Gate, hang
from harness.support import wait_for
from harness.vault_setup import batch_of

USUAL_CALLS, MAX_CALLS, MAX_BATCH, MAX_ITEMS = 4, 37, 128, 1024


@pytest.fixture
def proxy(transit_proxy, transit, relay):
    return transit_proxy(transit, VAULT_ADDR=relay.url, MAX_CONNECTIONS=2048, SHUTDOWN_TIMEOUT="0s").ready()


@pytest.fixture
def ask(proxy, own):
    """ask(count) sends that many requests, and returns their connections once the proxy has read them."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def send(count):
        connections = [own(proxy.connect()).send(MINT) for _ in range(count)]
        proxy.probe("/livez")
        return connections
    return send


def occupy_the_usual_calls(ask, gate):
    connections = []
    for count in range(1, USUAL_CALLS + 1):
        connections += ask(1)
        gate.wait_held(count)
    return connections


def batch_sizes(relay):
    return [len(batch_of(call)) for call in relay.calls_to("/sign/")]


def test_lone_requests_go_alone_with_their_version_pinned(proxy, relay):
    for _ in range(3):
        assert proxy.mint().token
    assert batch_sizes(relay) == [1, 1, 1]
    assert {json.loads(call.body)["key_version"] for call in relay.calls_to("/sign/")} == {1}


def test_waiting_requests_share_a_call_and_each_gets_its_own_token(proxy, relay, ask, own):
    gate = relay.faults["/sign/"] = Gate(relay.forward)
    occupy_the_usual_calls(ask, gate)
    lifetimes = range(100, 130)
    connections = [own(proxy.connect()) for _ in lifetimes]
    for connection, lifetime in zip(connections, lifetimes):
        connection.send(encode_request("POST", KEYS_ROUTE, {"ttl": f"{lifetime}s"}))
    proxy.probe("/livez")
    gate.open()
    keys = proxy.published_keys()
    claims = [verify(connection.receive().token, keys, ISSUER) for connection in connections]
    assert [each["exp"] - each["iat"] for each in claims] == list(lifetimes)
    shared = batch_sizes(relay)[USUAL_CALLS:]  # one call, unless a busy machine made some overdue
    assert sum(shared) == len(lifetimes) and len(shared) <= 5


def test_slow_call_holds_up_no_other(proxy, relay, ask):
    gate = Gate(relay.forward)
    relay.once("/sign/", gate)
    [slow] = ask(1)
    gate.wait_held()
    assert proxy.mint().token
    gate.open()
    assert slow.receive().token


@pytest.mark.slow
def test_no_request_waits_for_slow_calls_to_end(relay, ask):
    gate = relay.faults["/sign/"] = Gate(relay.forward)
    connections = occupy_the_usual_calls(ask, gate)
    for count in (1, 30, 1, MAX_BATCH + 1, 1):
        connections += ask(count)
        wait_for(lambda: sum(batch_sizes(relay)) == len(connections), "every request to reach Vault")
    gate.open()
    assert all(connection.receive().token for connection in connections)


@pytest.mark.slow
def test_large_tokens_wait_for_room_in_the_calls(transit_proxy, transit, relay, own):
    scopes = ",".join(f"{number:0100}" for number in range(50))
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, TOKEN_SCOPES=scopes).ready()
    gate = relay.faults["/sign/"] = Gate(relay.forward)
    # About 115 fill the calls, and about 145 the memory that waiting requests may hold.
    connections = [own(proxy.connect()).send(MINT) for _ in range(130)]

    def bytes_held():
        return sum(len(call.body) for call in gate.held)

    wait_for(lambda: bytes_held() >= 2 * MIB, "the calls to fill")
    for _ in range(3):  # reads of the key are 250 ms apart, so the rest are now overdue
        proxy.published_keys()
    assert bytes_held() < 2.1 * MIB
    gate.open()
    assert all(connection.receive().token for connection in connections)


def test_failed_item_fails_only_its_own_caller(relay, ask):
    def spoil_one_input(call):
        body = json.loads(call.body)
        if len(body["batch_input"]) > 1:
            body["batch_input"][2]["input"] = "not base64"
        call.reply(200, relay.ask(call, body=json.dumps(body)).body)

    gate = relay.faults["/sign/"] = Gate(spoil_one_input)
    occupy_the_usual_calls(ask, gate)
    connections = ask(5)
    gate.open()
    replies = [connection.receive() for connection in connections]
    assert sorted(reply.status for reply in replies) == [200, 200, 200, 200, 502]
    assert any("Vault did not sign" in reply.text for reply in replies)


@pytest.mark.slow
def test_queue_is_bounded_and_refuses_without_waiting_for_vault(proxy, relay, ask):
    gate = relay.faults["/sign/"] = Gate(relay.forward)
    connections = occupy_the_usual_calls(ask, gate) + ask(MAX_ITEMS - USUAL_CALLS + 3)
    poll = select.poll()
    for connection in connections:
        poll.register(connection.socket, select.POLLIN)
    wait_for(lambda: len(poll.poll(0)) >= 3, "the refusals")
    assert len(gate.held) <= MAX_CALLS
    gate.open()
    refused = [reply for connection in connections if (reply := connection.receive()).status != 200]
    assert [reply.refusal for reply in refused] == [(503, "signer_unavailable")] * 3
    assert "queued" in refused[0].text and refused[0].headers["Retry-After"]
    assert max(batch_sizes(relay)) <= MAX_BATCH


@pytest.mark.slow
def test_late_caller_does_not_share_an_early_callers_deadline(proxy, relay, ask):
    gate = relay.faults["/sign/"] = Gate(hang)
    gate.open()
    stuck = occupy_the_usual_calls(ask, gate)
    [early] = ask(1)
    for _ in range(8):  # reads of the key are 250 ms apart, so this moves the proxy's clock on
        proxy.published_keys()
    [late] = ask(1)
    answer_late = Gate(relay.forward)
    relay.faults["/sign/"] = answer_late
    for connection in [*stuck, early]:
        assert "timed out" in connection.receive().text
    answer_late.open()
    assert late.receive().token


def test_stopping_with_a_full_pipeline_is_clean(proxy, relay, ask):
    gate = relay.faults["/sign/"] = Gate(hang)
    gate.open()
    occupy_the_usual_calls(ask, gate)
    ask(MAX_BATCH + 10)
    proxy.stop()
    assert len(proxy.logs(decision="refused")) == USUAL_CALLS + MAX_BATCH + 10


def change_signature(change):
    def edit(data):
        data["batch_results"][0]["signature"] = change(data["batch_results"][0]["signature"])
    return edit


BAD_ANSWERS = {
    "no results": dict.clear,
    "a result too many": lambda data: data["batch_results"].append(data["batch_results"][0]),
    "another version": change_signature(lambda text: text.replace(":v1:", ":v2:")),
    "padded": change_signature(lambda text: text + "=="),
    "another key": change_signature(lambda text: text[:12] + text[12:-1][::-1] + text[-1]),
}


@pytest.mark.parametrize("fault", BAD_ANSWERS)
def test_bad_answer_never_becomes_a_token(proxy, relay, fault):
    relay.once("/sign/", relay.editing(BAD_ANSWERS[fault]))
    assert proxy.mint().refusal == (502, "signer_error")
    assert proxy.verify(proxy.mint().token)
