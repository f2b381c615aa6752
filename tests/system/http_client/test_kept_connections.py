"""Connections that are kept between requests must neither spin nor deafen the loop."""

import socket
from pathlib import Path

import pytest

from harness.proxy import KEYS_ROUTE, MINT
from harness.standin import Gate, hang

pytestmark = pytest.mark.libraries


@pytest.fixture
def proxy(plugin_proxy):
    return plugin_proxy(RETRY_INITIAL="1m", RETRY_MAX="1m").ready()


@pytest.fixture
def caller(proxy, own):
    """Its connection, and the proxy's to Vault, have each been used."""
    connection = own(proxy.connect())
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    assert connection.request("POST", KEYS_ROUTE).token
    return connection


def wait_asleep(proxy):
    status = Path(f"/proc/{proxy.process.pid}/status")
    proxy.wait_until(lambda: "(sleeping)" in status.read_text(), "the loop to rest")
    assert not proxy.logs(msg="dependency failing"), "it rested only once a timer had ended the cause"


@pytest.mark.parametrize("unread", ["request", "end of input"])
def test_input_behind_a_held_request_does_not_spin_the_loop(proxy, plugin, caller, unread):
    gate = plugin.on_sign = Gate(plugin.sign)
    caller.send(MINT)
    gate.wait_held()
    if unread == "request":
        caller.send(MINT)
    else:
        caller.socket.shutdown(socket.SHUT_WR)
    assert proxy.get("/livez").status == 200
    wait_asleep(proxy)
    gate.open()
    assert caller.receive().token


def test_idle_connection_that_vault_closes_does_not_spin_the_loop(proxy, plugin, caller):
    plugin.down()
    assert proxy.get("/livez").status == 200
    wait_asleep(proxy)
    plugin.up()
    assert caller.request("POST", KEYS_ROUTE).token


@pytest.mark.slow
def test_whoever_gets_a_closed_sockets_number_is_heard(proxy, plugin, caller, own):
    plugin.on_sign = hang  # until the proxy gives up, and closes its end
    assert caller.request("POST", KEYS_ROUTE).status == 503
    newcomers = [own(proxy.connect()) for _ in range(8)]
    assert [each.request("GET", "/livez").status for each in newcomers] == [200] * 8
