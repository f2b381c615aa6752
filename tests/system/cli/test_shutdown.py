"""A stop fails readiness, finishes what is in flight and exits 0."""

import signal

import pytest

from harness.client import accepts_connections
from harness.proxy import MINT
from harness.standin import Gate, hang
from harness.support import wait_for


def wait_draining(proxy):
    wait_for(lambda: not accepts_connections(proxy.url), "the listener to close")


@pytest.fixture
def held_mint(plugin_proxy, plugin, own):
    """Starts a proxy with one mint in flight, and returns it with the caller and the gate."""
    def start(**settings):
        gate = plugin.on_sign = Gate(plugin.sign)
        proxy = plugin_proxy(**settings).ready()
        caller = own(proxy.connect()).send(MINT)
        gate.wait_held()
        return proxy, caller, gate
    return start


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_idle_connections_do_not_hold_up_the_stop(key_proxy, own, number):
    proxy = key_proxy(SHUTDOWN_TIMEOUT="1h").ready()
    unused, used = own(proxy.connect()), own(proxy.connect())
    assert used.send(MINT).receive().token
    proxy.send_signal(number)
    proxy.exits(0)
    assert unused.rest() == used.rest() == b""


def test_delay_keeps_serving_while_unready_until_a_second_signal(key_proxy):
    proxy = key_proxy(SHUTDOWN_DELAY="1h").ready()
    proxy.send_signal()
    assert "shutdown" in proxy.unready().probe().text
    assert proxy.probe("/readyz?exclude=shutdown").status == 200
    assert proxy.probe("/livez").status == 200
    assert proxy.mint().token
    proxy.stop()


def test_delay_ends_by_itself(key_proxy):
    key_proxy(SHUTDOWN_DELAY="200ms").ready().stop()


def test_mint_in_flight_is_finished(held_mint):
    proxy, caller, gate = held_mint(SHUTDOWN_TIMEOUT="1h")
    proxy.send_signal()
    wait_draining(proxy)
    gate.open()
    reply = caller.receive()
    assert reply.token
    assert reply.headers["Connection"] == "close"
    proxy.exits(0)


def test_caller_that_left_does_not_hold_up_the_stop(held_mint):
    proxy, caller, gate = held_mint(SHUTDOWN_TIMEOUT="1h")
    caller.reset()
    proxy.send_signal()
    wait_draining(proxy)
    gate.open()
    proxy.exits(0)


def test_timeout_ends_a_mint_that_hangs(held_mint):
    proxy, caller, _ = held_mint(SHUTDOWN_TIMEOUT="100ms")
    proxy.stop()
    assert not caller.rest().startswith(b"HTTP/1.1 200")


def test_second_signal_ends_the_drain(held_mint):
    proxy, caller, _ = held_mint(SHUTDOWN_TIMEOUT="1h")
    proxy.send_signal()
    wait_draining(proxy)
    proxy.stop()
    assert not caller.rest().startswith(b"HTTP/1.1 200")


def test_stop_in_the_middle_of_fetches(plugin_proxy, metadata, plugin):
    metadata.behaviour = plugin.on_check = hang
    proxy = plugin_proxy(SHUTDOWN_TIMEOUT="1h")
    wait_for(lambda: metadata.calls and plugin.calls, "both attempts")
    proxy.stop()
    assert not proxy.retries("metadata")


@pytest.mark.slow
def test_stop_answers_a_caller_that_waits_for_the_metadata(key_proxy, metadata):
    metadata.behaviour = hang
    proxy = key_proxy()
    with proxy.connect() as caller:
        assert caller.request("GET", "/livez").status == 200
        caller.send(MINT)
        assert proxy.probe("/livez").status == 200
        proxy.send_signal()
        assert caller.receive().refusal == (503, "not_ready")
    proxy.exits(0)


def test_permanent_failure_with_a_caller_waiting(key_proxy, metadata):
    gate = metadata.behaviour = Gate(lambda call: call.reply(404))
    proxy = key_proxy()
    with proxy.connect() as caller:
        caller.send(MINT)
        assert proxy.probe("/livez").status == 200
        gate.open()
        assert not caller.rest().startswith(b"HTTP/1.1 200")
    assert "404" in str(proxy.exits(1).logs()[-1])


def test_restart_on_the_same_port(key_proxy, port):
    for _ in range(2):
        proxy = key_proxy(LISTEN_ADDR=port.address).ready()
        with proxy.connect() as caller:
            assert caller.send(MINT).receive().token
            proxy.stop()
