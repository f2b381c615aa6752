"""What a build of libcurl can leave out, though the proxy needs it. The image has a build of its own."""

import base64
import http.client
import socket

import pytest

from harness.nvcf import NVCF, Plugin, listing
from harness.proxy import PASSWORD
from harness.standin import Call, answer
from harness.support import PATIENCE

pytestmark = pytest.mark.libraries


def test_https_proxy_with_a_password(plugin_proxy, plugin, own, authority):
    in_vaults_place = own(Plugin()).up()
    in_vaults_place.tls = authority.server_context()
    proxy = plugin_proxy(VAULT_HTTP_PROXY=f"https://me:{PASSWORD}@{in_vaults_place.port.address}",
                         SSL_CERT_FILE=authority.file, VAULT_CACERT=authority.file)
    assert proxy.ready().mint().token
    basic = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    assert {call.headers["Proxy-Authorization"] for call in in_vaults_place.calls} == {basic}
    assert plugin.connections == 0


def test_socks_proxy_with_a_password(plugin_proxy):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        plugin_proxy(VAULT_ADDR="http://vault.test",
                     VAULT_HTTP_PROXY=f"socks5h://me:{PASSWORD}@127.0.0.1:{listener.getsockname()[1]}")
        with listener.accept()[0] as caller:
            caller.settimeout(PATIENCE)
            # RFC 1928 and RFC 1929: the methods, the password, and then the host.
            assert 2 in caller.recv(4096)[2:]
            caller.sendall(b"\5\2")
            assert caller.recv(4096).endswith(PASSWORD.encode())
            caller.sendall(b"\1\0")
            assert b"vault.test" in caller.recv(4096)
            caller.sendall(b"\5\0\0\1" + bytes(6))
            assert caller.recv(4096).split()[1].startswith(b"/v1/")


@pytest.mark.private_network
def test_ipv6(key_proxy):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as listener:
        listener.settimeout(PATIENCE)
        proxy = key_proxy(SERVICE_METADATA_URL=f"http://[::1]:{listener.getsockname()[1]}/v1/services")
        with listener.accept()[0] as caller, caller.makefile("rb") as stream:
            method, target, _ = stream.readline().decode().split()
            Call(method, target, http.client.parse_headers(stream), b"", caller).reply(200, listing(NVCF))
            assert proxy.ready().mint().token


def test_retry_after_as_a_date(key_proxy, metadata):
    metadata.behaviour = answer(503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    line = key_proxy(RETRY_MAX="30s").wait_log(dependency="metadata", attempt=1)
    assert float(line["next_delay"].removesuffix("s")) == pytest.approx(30, abs=1)
