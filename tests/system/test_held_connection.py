"""A connection whose request is with the signer is never dropped, whatever happens on it or around it."""

from harness.client import encode_request
from harness.limits import LIVEZ
from harness.standin import Gate
from harness.wire import BUDGET_SPENDERS, TLS_1_3, Wire, late_continue, padded_mint, send_all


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
