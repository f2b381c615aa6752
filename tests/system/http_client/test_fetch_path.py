"""Where a fetch may go: redirects, proxy variables and credentials in the URL."""

import base64
import os
import socket

import pytest

from harness.nvcf import MetadataService
from harness.proxy import PASSWORD
from harness.standin import Server, answer, redirect
from harness.support import PATIENCE

pytestmark = pytest.mark.libraries

PROXY_VARIABLES = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]


@pytest.fixture
def elsewhere(own):
    return own(MetadataService()).up()


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_redirect_to_another_server_is_followed(key_proxy, metadata, elsewhere, status):
    metadata.behaviour = redirect(elsewhere.services_url, status)
    key_proxy().ready()
    assert len(elsewhere.calls) == 1


def test_three_redirects_are_followed(key_proxy, metadata):
    metadata.script.extend([redirect("/one/a"), redirect("b?x=1"), redirect("../three")])
    key_proxy().ready()
    assert [call.target for call in metadata.calls] == ["/v1/services", "/one/a", "/one/b?x=1", "/three"]


def test_a_fourth_redirect_is_permanent(key_proxy, metadata):
    metadata.behaviour = redirect("/again")
    assert "redirect" in str(key_proxy().exits(1).logs()[-1])
    assert len(metadata.calls) == 4


def test_redirect_from_http_to_https_is_followed(key_proxy, metadata, elsewhere, authority):
    elsewhere.tls = authority.server_context()
    metadata.behaviour = redirect(elsewhere.services_url)
    key_proxy(SERVICE_METADATA_CA_FILE=authority.file).ready()
    assert len(elsewhere.calls) == 1


@pytest.mark.parametrize("start", ["https", "http, then https"])
def test_redirect_from_https_to_http_is_permanent(key_proxy, metadata, elsewhere, authority, own, start):
    secure = own(Server(redirect(elsewhere.services_url), authority.server_context())).up()
    metadata.behaviour = redirect(secure.url)
    url = secure.url if start == "https" else metadata.url
    proxy = key_proxy(SERVICE_METADATA_URL=url, SERVICE_METADATA_CA_FILE=authority.file).exits(1)
    assert "redirect" in str(proxy.logs()[-1])
    assert (len(secure.calls), elsewhere.connections) == (1, 0)


@pytest.mark.parametrize("location", ["file://{file}", "ftp://{address}/", "gopher://{address}/"])
def test_redirect_to_another_protocol_is_permanent(key_proxy, metadata, elsewhere, key_file, location):
    metadata.behaviour = redirect(location.format(file=key_file, address=elsewhere.port.address))
    assert "redirect" in str(key_proxy().exits(1).logs()[-1])
    assert elsewhere.connections == 0


def test_url_password_is_sent_to_its_host_only_and_never_shown(key_proxy, metadata, elsewhere):
    metadata.behaviour = answer(503)
    proxy = key_proxy(SERVICE_METADATA_URL=f"http://me:{PASSWORD}@{metadata.port.address}/", DEBUG="true")
    proxy.wait_retries("metadata")
    assert PASSWORD not in proxy.probe("/readyz?verbose").text + proxy.probe("/statusz").text
    assert PASSWORD not in proxy.mint().text
    credentials = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    assert metadata.calls[0].headers["Authorization"] == f"Basic {credentials}"

    metadata.behaviour = redirect(elsewhere.services_url)
    proxy.ready()
    assert "Authorization" not in elsewhere.calls[0].headers


@pytest.mark.parametrize("url", ["ftp://me:{}@{}/", "http://me:{}@{}x/"])
def test_password_in_a_bad_url_is_not_shown(key_proxy, port, url):
    assert PASSWORD not in key_proxy(SERVICE_METADATA_URL=url.format(PASSWORD, port.address)).exits(2).stderr


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_never_proxied(plugin_proxy, metadata, elsewhere, host):
    variables = dict.fromkeys(PROXY_VARIABLES, elsewhere.url)
    proxy = plugin_proxy(SERVICE_METADATA_URL=f"http://{host}:{metadata.port.number}/", **variables)
    assert proxy.ready().mint().token
    assert elsewhere.connections == 0


@pytest.mark.private_network
class TestOtherHosts:
    @pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
    def test_http_goes_through_the_proxy(self, key_proxy, metadata, elsewhere, variable):
        url = f"http://api-keys.test:{metadata.port.number}/v1/services"
        key_proxy(SERVICE_METADATA_URL=url, **{variable: elsewhere.url}).ready()
        assert [call.target for call in elsewhere.calls] == [url]
        assert metadata.connections == 0

    @pytest.mark.parametrize("variable", ["no_proxy", "NO_PROXY"])
    def test_no_proxy_exempts_a_domain(self, key_proxy, metadata, elsewhere, variable):
        url = f"http://api-keys.svc.test:{metadata.port.number}/v1/services"
        key_proxy(SERVICE_METADATA_URL=url, http_proxy=elsewhere.url, **{variable: ".svc.test"}).ready()
        assert elsewhere.connections == 0

    def test_redirect_to_loopback_leaves_the_proxy(self, key_proxy, metadata, elsewhere):
        elsewhere.behaviour = redirect(metadata.services_url)
        key_proxy(SERVICE_METADATA_URL="http://api-keys.test/", http_proxy=elsewhere.url).ready()
        assert (len(elsewhere.calls), len(metadata.calls)) == (1, 1)

    @pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY"])
    def test_refused_tunnel_is_classed_by_its_status(self, key_proxy, elsewhere, variable):
        elsewhere.script.extend([answer(503), answer(403)])
        address = f"http://me:{PASSWORD}@{elsewhere.port.address}"
        proxy = key_proxy(SERVICE_METADATA_URL="https://api-keys.test/", **{variable: address}).exits(1)
        assert [call.target for call in elsewhere.calls] == ["api-keys.test:443"] * 2
        assert "403" in str(proxy.logs()[-1])

    @pytest.mark.skipif(not os.path.exists("/proc/net/if_inet6"), reason="the kernel has no IPv6")
    def test_zone_of_a_link_local_address_is_kept(self, key_proxy, network):
        network.ip("address", "add", "fe80::1/64", "dev", "lo", "nodad")
        with socket.create_server(("fe80::1", 8080, 0, socket.if_nametoindex("lo")),
                                  family=socket.AF_INET6) as listener:
            listener.settimeout(PATIENCE)
            key_proxy(SERVICE_METADATA_URL="http://[fe80::1%25lo]:8080/services")
            with listener.accept()[0] as caller:
                assert caller.recv(4096).startswith(b"GET /services ")
