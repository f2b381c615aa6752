"""MAX_CONNECTIONS, and running out of descriptors."""

import contextlib
import os
import resource

import pytest

from harness.limits import LIVEZ, Crowd, dropped, metric
from harness.proxy import MINT, Proxy
from harness.standin import Gate
from harness.support import require_program

pytestmark = pytest.mark.libraries

PROBES = {"PROBE_ADDR": "127.0.0.1:0", "SHUTDOWN_TIMEOUT": "0s"}


def test_full_listener_makes_room_without_waiting_for_a_timeout(key_proxy, own):
    proxy = key_proxy(MAX_CONNECTIONS=20, **PROBES).ready()
    crowd = own(Crowd(proxy, 100)).send(b"GET /livez HT")
    assert (crowd.closed(), metric(proxy, "connections", listener="main")) == (80, 20)
    assert proxy.get("/livez").status == 200
    assert proxy.mint().token
    assert dropped(proxy, "connection_limit") > 80
    assert dropped(proxy, "timeout") == 0


def test_idle_connections_go_before_one_that_is_sending(key_proxy, own):
    proxy = key_proxy(MAX_CONNECTIONS=8, **PROBES).ready()
    oldest = own(proxy.connect())
    assert oldest.request("GET", "/livez").status == 200
    idle = own(Crowd(proxy, 7)).send(b"")
    oldest.send(MINT[:10])
    idle.send(b"")
    own(Crowd(proxy, 7)).send(b"")
    assert oldest.send(MINT[10:]).receive().token
    assert idle.closed() == 7


def test_requests_waiting_for_the_signer_stay_and_leave_room_for_probes(plugin_proxy, plugin, own):
    proxy = plugin_proxy(MAX_CONNECTIONS=8).ready()
    gate = plugin.on_sign = Gate(plugin.sign)
    waiting = [own(proxy.connect()).send(MINT) for _ in range(6)]
    gate.wait_held(6)
    refusal = proxy.mint()
    assert (refusal.refusal, refusal.headers["Retry-After"]) == ((503, "signer_unavailable"), "1")
    own(Crowd(proxy, 50))
    assert proxy.probe("/livez").status == 200
    gate.open()
    assert all(caller.receive().token for caller in waiting)


def test_requests_waiting_for_a_dependency_hold_half_the_listener_at_most(key_proxy, metadata, own):
    gate = Gate(metadata.list_services)
    metadata.script.append(gate)
    proxy = key_proxy(MAX_CONNECTIONS=8)
    gate.wait_held()
    callers = [own(proxy.connect()).send(MINT) for _ in range(6)]
    proxy.wait_until(lambda: len(proxy.logs(decision="refused")) >= 2, "the refusals")
    gate.open()
    assert sorted(caller.receive().status for caller in callers) == [200] * 4 + [503] * 2


def test_crowd_on_the_main_listener_leaves_the_probe_listener_alone(key_proxy, own):
    proxy = key_proxy(MAX_CONNECTIONS=8, **PROBES).ready()
    own(Crowd(proxy, 50)).send(b"")
    assert dropped(proxy, "connection_limit") == 42
    assert metric(proxy, "connections_dropped_total", listener="probe") == 0


def test_limit_is_lowered_to_fit_the_descriptors(tmp_path):
    wrapper = [require_program("prlimit"), "--nofile=64:128"]
    proxy = Proxy(tmp_path / "proxy.log", ["--dev"], {"LISTEN_ADDR": "127.0.0.1:0"}, wrapper)
    try:
        line = proxy.ready().wait_log("MAX_CONNECTIONS is lowered", level="WARN")
        assert (line["descriptors"], line["connections"]) == (128, 64)
        with contextlib.closing(Crowd(proxy, 300)):
            assert proxy.mint().token
        assert "cannot accept" not in proxy.stderr
    finally:
        proxy.finish()


@pytest.mark.slow
def test_no_descriptors_left_is_a_pause_and_not_a_busy_loop(key_proxy, own):
    proxy = key_proxy().ready()
    kept = own(proxy.connect())
    assert kept.send(MINT).receive().token
    pid = proxy.process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (len(os.listdir(f"/proc/{pid}/fd")), usual[1]))
    callers = [own(proxy.connect()).send(LIVEZ) for _ in range(10)]

    def complaints():
        return [line["time"] for line in proxy.logs(level="WARN") if "cannot accept" in line["msg"]]
    proxy.wait_until(lambda: len({time[:19] for time in complaints()}) >= 2, "complaints in two seconds")
    assert kept.send(MINT).receive().token
    assert len(complaints()) <= 10 * len({time[:19] for time in complaints()})

    resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
    assert [caller.receive().status for caller in callers] == [200] * 10


def test_answered_connections_that_linger_go_before_one_that_is_sending(key_proxy, own):
    proxy = key_proxy(MAX_CONNECTIONS=4, **PROBES).ready()
    sending = own(proxy.connect()).send(MINT[:10])
    for _ in range(8):
        assert own(proxy.connect()).send(b"GET /livez HTTP/1.0\r\n\r\n").rest().endswith(b"OK")
    assert sending.send(MINT[10:]).receive().token
