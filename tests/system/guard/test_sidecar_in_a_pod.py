"""What a pod asks of its sidecar: its addresses, the hold at its start, and the drain at its end."""

import errno
import http.client
import json
import socket
import threading
from pathlib import Path

import pytest

from harness.client import accepts_connections
from harness.proxy import Proxy
from harness.services import SERVICE, Application, allow, service
from harness.standin import Server, hang
from harness.support import PATIENCE
from harness.wall_clock import WallClock

OPEN = service({"anonymous": True, "requests": ["/open"]}, allow("shop/web"))
STARTUP = "/readyz?exclude=guard&exclude=certificate"
READINESS = "/readyz?exclude=signer&exclude=files"
V4, V6, LINK_LOCAL = "192.0.2.7", "fd00::7", "fe80::7"


def status(host, port, target="/", source=None):
    connection = http.client.HTTPConnection(host, port, timeout=PATIENCE, source_address=source)
    try:
        connection.request("GET", target, headers={"Host": "pod"})
        return connection.getresponse().status
    finally:
        connection.close()


class ApplicationOnIpv6(Application):
    def up(self):
        self._listener = socket.create_server(("::1", 8080), family=socket.AF_INET6)
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()
        return self


@pytest.fixture
def pod(network, platform):
    """Starts a guard of port 8080, with the settings that injection gives it."""
    network.ip("address", "add", V4, "dev", "lo")

    def start(addresses, **settings):
        platform.start_secure(OPEN)
        base = {"GUARD_ADDR": f"[{addresses}]:8080", "GUARD_LINK_LOCAL": "true"}
        return platform.guard("http://localhost:8080", **{**base, **settings}).process
    return start


@pytest.fixture
def ipv6(network):
    if not Path("/proc/sys/net/ipv6").exists():
        pytest.skip("this kernel has no IPv6")
    for address in V6, LINK_LOCAL:
        network.ip("address", "add", f"{address}/64", "dev", "lo", "nodad")


def listen_on_all_of_ipv6():
    return socket.create_server(("::", 8080), family=socket.AF_INET6)


@pytest.mark.private_network
class TestAddresses:
    @pytest.mark.parametrize("addresses", [V6, f"{V4},{V6}", f"{V6},{V4}"])
    def test_guard_forward_and_probes_on_ipv6(self, ipv6, pod, platform, own, addresses):
        application = own(ApplicationOnIpv6()).up()
        probes = [{"httpGet": {"port": 8080}}, {"tcpSocket": {"port": 8080}}]
        sidecar = pod(addresses, APP_PROBES=json.dumps(probes))
        assert [sidecar.probe(f"/app-probes/{n}").status for n in (0, 1)] == [200, 200]
        first = V4 if addresses.startswith(V4) else f"[{V6}]"
        assert application.calls[0].headers["Host"] == f"{first}:8080"
        for host in *addresses.split(","), f"{LINK_LOCAL}%lo":
            assert (status(host, 8080), status(host, 8080, "/open")) == (401, 200)
        forward = {"listen": "[::1]:9001", "url": f"https://[{V6}]:8080", "service": SERVICE}
        platform.sidecar(FORWARDS=json.dumps([forward])).ready()
        connection = own(http.client.HTTPConnection("::1", 9001, timeout=PATIENCE))
        connection.request("GET", "/")
        assert connection.getresponse().status == 200
        assert application.calls[-1].headers["X-Forwarded-For"] == V6

    def test_application_cannot_take_all_of_ipv6_beside_a_guard_on_ipv4(self, ipv6, pod):
        sidecar = pod(V4)
        with pytest.raises(OSError) as refusal:
            listen_on_all_of_ipv6()
        assert refusal.value.errno == errno.EADDRINUSE
        sidecar.stop()
        with listen_on_all_of_ipv6():
            pass

    def test_guard_says_that_the_application_has_all_of_ipv6(self, ipv6, pod, own):
        own(listen_on_all_of_ipv6())
        sidecar = pod(V4, wait=False)
        sidecar.exits(2)
        assert f"[{LINK_LOCAL}]:8080" in sidecar.stderr and "listen on 127.0.0.1 only" in sidecar.stderr

    def test_tentative_address_is_bound(self, ipv6, network, pod):
        network.ip("link", "add", "eth0", "type", "veth", "peer", "name", "other")
        network.ip("address", "add", "fe80::8/64", "dev", "eth0")  # tentative for as long as the link is down
        with socket.socket(socket.AF_INET6) as plain, pytest.raises(OSError):
            plain.bind(("fe80::8", 1, 0, socket.if_nametoindex("eth0")))
        assert pod(V4).logs(msg="listening", address="[fe80::8]:8080")

    def test_link_local_is_harmless_without_ipv6(self, pod):
        switch = Path("/proc/sys/net/ipv6/conf/all/disable_ipv6")
        if switch.exists():
            switch.write_text("1")
        assert len(pod(V4).logs(msg="listening", listener="guard")) == 1
        assert status(V4, 8080) == 401

    def test_a_privileged_port_names_the_sysctl(self, network, tmp_path):
        refused = Proxy(tmp_path / "low.log", ["--dev"], {"LISTEN_ADDR": "127.0.0.1:80"},
                        ["setpriv", "--bounding-set=-net_bind_service", "--inh-caps=-all"])
        refused.exits(2)
        assert "net.ipv4.ip_unprivileged_port_start" in refused.stderr

    def test_only_loopback_may_drain(self, pod):
        sidecar = pod(V4, PROBE_ADDR=":15181")
        assert status(V4, 15181, "/drain") == 403
        assert status(V4, 15181, "/drain", source=("127.0.0.6", 0)) == 403  # as Istio relays a stranger
        assert status("127.0.0.1", 15181, "/drain") == 200
        assert len(sidecar.wait_until(lambda: sidecar.logs(msg="draining"), "the line")) == 1


def test_drain_ends_kept_connections_and_fails_no_request(platform, application, launch, own):
    guard = platform.start_secure(OPEN).guard(application.url)
    client = own(http.client.HTTPConnection(platform.forward(guard.secure_url).address, timeout=PATIENCE))

    def call():
        client.request("GET", "/")
        reply = client.getresponse()
        reply.read()
        return reply.status, reply.will_close

    assert call() == (200, False)
    launch("probe", "/drain", PROBE_ADDR=guard.process.address("probe")).exits(0)
    assert [call(), call()] == [(200, True)] * 2


def service_file(tmp_path, name):
    return json.dumps([{"path": str(tmp_path / "token"), "format": "header", "audiences": [f"svc://{name}"]}])


class TestStartupHold:
    @pytest.fixture
    def hung(self, own):
        return own(Server(hang)).up()

    def test_guard_and_forward_hold_nothing_while_the_issuer_hangs(self, platform, application, hung):
        forward = platform.endpoint()
        entry = {"listen": forward.address, "url": application.url, "service": SERVICE}
        guard = platform.guard(application.url, wait=False, ISSUER_URL=hung.url, FORWARDS=json.dumps([entry]))
        assert guard.process.probe(STARTUP).status == 200
        assert accepts_connections(forward.url) and accepts_connections(guard.url)
        guard.process.wait_until(lambda: len(hung.calls) >= 2, "requests for a view and a token")
        assert [guard.process.probe(path).status for path in (STARTUP, "/readyz")] == [200, 503]

    @pytest.mark.parametrize("name", [None, SERVICE])
    def test_files_hold_while_the_issuer_hangs(self, platform, hung, tmp_path, name):
        files = {"TOKEN_FILES": service_file(tmp_path, name)} if name else {"TOKEN_FILE": tmp_path / "token"}
        sidecar = platform.sidecar(ISSUER_URL=hung.url, LISTEN_ADDR="none", **files)
        sidecar.wait_until(lambda: hung.calls, "a request for a token")
        assert [sidecar.probe(path).status for path in (STARTUP, "/livez")] == [503, 200]

    @pytest.mark.parametrize("name", [SERVICE, "other/service"])
    def test_answer_releases_a_service_file(self, platform, tmp_path, name):
        sidecar = platform.start(OPEN).sidecar(LISTEN_ADDR="none", TOKEN_FILES=service_file(tmp_path, name))
        sidecar.wait_until(lambda: sidecar.probe(STARTUP).status == 200, "the startup probe")
        file = tmp_path / "token"
        assert file.exists() == (name == SERVICE)
        assert name != SERVICE or file.read_text().startswith("Authorization: Bearer ey")

    def test_refused_token_holds_the_start_but_not_readiness(self, platform, application, tmp_path):
        platform.start(OPEN)
        sidecar = platform.guard(application.url, wait=False, TOKEN_FILE=tmp_path / "token").process
        sidecar.wait_until(lambda: sidecar.probe(READINESS).status == 200, "a view")
        assert sidecar.probe(STARTUP).status == 503


def test_clock_that_is_hours_behind_is_named(platform, application, tmp_path):
    clock = WallClock(tmp_path, offset=-3 * 3600)
    sidecar = platform.start_secure(OPEN).guard(application.url, wait=False, **clock.settings).process
    sidecar.wait_log("not yet valid; compare this machine's clock")
