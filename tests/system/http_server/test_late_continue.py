"""A "100 Continue" that is written late costs its request neither the connection nor the reply."""

import signal

import pytest

from harness.client import encode_request
from harness.limits import LIVEZ
from harness.proxy import KEYS_ROUTE
from harness.standin import Gate
from harness.wire import BUDGET_SPENDERS, TLS_1_2, TLS_1_3, Wire, late_continue, padded_mint, send_all

pytestmark = pytest.mark.libraries


@pytest.mark.slow
def test_late_write_that_finishes_a_key_update_when_memory_is_spent(plugin_proxy, plugin, authority, own):
    certificate, key = authority.issue()
    proxy = plugin_proxy(TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, RATE_LIMIT=0)
    proxy.tls = authority.client_context()
    proxy.ready()
    gate = plugin.on_sign = Gate(plugin.sign)
    crowd = [own(Wire(proxy.url, TLS_1_3)).queue(LIVEZ).flush() for _ in BUDGET_SPENDERS]
    caller = own(Wire(proxy.url, TLS_1_3, narrow=True))
    unread = caller.clog(encode_request("GET", "/metrics"))

    late_continue(caller)
    gate.wait_held()
    send_all(crowd, map(padded_mint, BUDGET_SPENDERS))
    assert [caller.receive().status for _ in range(unread + 1)] == [200] * unread + [100]

    gate.open()
    reply = caller.receive()
    assert reply, "the connection was dropped"
    # On a slow machine, the signer's time may have run out meanwhile.
    assert reply.status == 200 or reply.refusal == (503, "signer_unavailable")
    proxy.stop()


@pytest.mark.parametrize("tls", [None, TLS_1_2, TLS_1_3], ids=["plain", "1.2", "1.3"])
@pytest.mark.parametrize("route, body, status", [
    (KEYS_ROUTE, "{}", 200), (KEYS_ROUTE, "[]", 400), ("/nowhere", "{}", 404),
], ids=["token", "refusal", "no route"])
def test_body_arrives_as_100_continue_is_written(key_proxy, authority, own, tls, route, body, status):
    files = dict(zip(["TLS_CERT_FILE", "TLS_KEY_FILE"], authority.issue())) if tls else {}
    proxy = key_proxy(PROBE_ADDR="127.0.0.1:0", **files).ready()
    caller = own(Wire(proxy.url, tls, narrow=True))
    unread = caller.clog(LIVEZ)
    request = encode_request("POST", route, body, {"Expect": "100-continue"})
    send_all([caller], [request[:-2]])
    assert proxy.probe("/livez").status == 200  # so the turn that read the head is over

    proxy.send_signal(signal.SIGSTOP)
    try:
        assert [caller.receive().status for _ in range(unread)] == [200] * unread
        caller.queue(request[-2:]).flush()
    finally:
        proxy.send_signal(signal.SIGCONT)
    assert [caller.receive().status for _ in range(2)] == [100, status]
