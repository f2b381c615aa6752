"""The release build's memory, when gates see many more tokens than they remember."""

import contextlib

import pytest

from harness.client import encode_request
from harness.gates import passed_token
from harness.limits import KIB, memory, metric
from harness.proxy import MINT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("release_build")]

CALLERS = 25


def question(token):
    return encode_request("GET", "/auth/reports", None, {"Authorization": f"Bearer {token}"})


def test_memory_is_flat_once_the_table_is_full(gated, idp, record_property):
    proxy = gated({"RATE_LIMIT": 0, "ALLOW_ANONYMOUS": "true", "TOKEN_SCOPES": "read"}).proxy

    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(proxy.connect()) for _ in range(CALLERS)]

        def at_once(requests):
            for caller, request in zip(callers, requests):
                caller.send(request)
            return [caller.receive() for caller in callers]

        def memory_after(count):
            """Half of the tokens are ours, and half a caller's."""
            for _ in range(count // (2 * CALLERS)):
                own = [reply.token for reply in at_once([MINT] * CALLERS)]
                for tokens in own, [idp.token() for _ in callers]:  # ECDSA never signs the same way twice
                    for reply in at_once(question(token) for token in tokens):
                        assert passed_token(reply)
            return memory(proxy, "RssAnon")

        full = memory_after(15_000)
        growth = memory_after(15_000) - full
    record_property("growth_kib", growth // KIB)
    assert [metric(proxy, "gate_admissions_total", token=way)
            for way in ("issued", "remembered")] == [30_000, 0]
    assert growth < 384 * KIB  # less than one smallest allocation, of 32 bytes, for each token
