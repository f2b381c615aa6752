"""The variables that a Go program reads: HTTP proxies, the system's roots, and those of Vault's client."""

import json
import os
import socket

import pytest

from harness.crypto import Authority
from harness.nvcf import VAULT_TOKEN, Plugin
from harness.proxy import PASSWORD
from harness.standin import Server, answer, hang, redirect, reset, send_raw
from harness.support import PATIENCE, replace_file


@pytest.fixture
def http_proxy(own):
    """It answers in Vault's place."""
    return own(Plugin()).up()


@pytest.mark.private_network
class TestProxies:
    @pytest.mark.parametrize("lists, direct", [
        ({"NO_PROXY": "*.svc"}, True),
        ({"NO_PROXY": "vault.ns.svc:{port}"}, True),
        ({"NO_PROXY": "*.svc", "no_proxy": "other"}, True),
        ({"NO_PROXY": "other", "no_proxy": ".svc"}, True),
        ({"NO_PROXY": '"*.svc"'}, True),
        ({"NO_PROXY": "vault.ns.svc:1,*.other"}, False),
    ], ids=str)
    def test_no_proxy_decides_who_sees_the_token(self, plugin_proxy, plugin, http_proxy, lists, direct):
        port = plugin.port.number
        lists = {name: value.format(port=port) for name, value in lists.items()}
        proxy = plugin_proxy(VAULT_ADDR=f"http://vault.ns.svc:{port}", HTTP_PROXY=http_proxy.url, **lists)
        assert proxy.ready().mint().token
        assert (bool(plugin.connections), bool(http_proxy.connections)) == (direct, not direct)

    def test_a_redirect_is_judged_by_its_own_host(self, plugin_proxy, plugin, http_proxy):
        leader = f"http://leader.svc:{plugin.port.number}/v1/"
        http_proxy.behaviour = lambda call: redirect(leader + call.target.partition("/v1/")[2], 307)(call)
        proxy = plugin_proxy(VAULT_ADDR="http://vault.test", HTTP_PROXY=http_proxy.url, NO_PROXY="*.svc")
        assert proxy.ready().mint().token
        assert not [call for call in http_proxy.calls if "leader" in call.target]

    def test_a_server_name_does_not_hide_the_host(self, plugin_proxy, plugin, http_proxy, authority):
        plugin.tls = authority.server_context(hosts=["other.test"])
        plugin_proxy(VAULT_ADDR=f"https://vault.svc:{plugin.port.number}", VAULT_CACERT=authority.file,
                     VAULT_TLS_SERVER_NAME="other.test", HTTPS_PROXY=http_proxy.url, NO_PROXY="*.svc").ready()
        assert http_proxy.connections == 0

    def test_upper_case_wins(self, plugin_proxy, plugin, http_proxy):
        proxy = plugin_proxy(VAULT_ADDR="http://vault.test", HTTP_PROXY=http_proxy.url, http_proxy=plugin.url)
        assert proxy.ready().wait_log("http_proxy: it is ignored") and plugin.connections == 0

    @pytest.mark.parametrize("settings, warned", [
        ({}, True), ({"NO_PROXY": ".test"}, False), ({"VAULT_ADDR": "https://vault.test"}, False),
        ({"HTTP_PROXY": "proxy.test"}, False), ({"VAULT_HTTP_PROXY": "proxy.test"}, False),
    ], ids=str)
    def test_all_proxy_that_sees_the_token_is_named(self, plugin_proxy, http_proxy, settings, warned):
        http_proxy.behaviour = hang  # a refused CONNECT would end the process
        proxy = plugin_proxy(**{"VAULT_ADDR": "http://vault.test", "ALL_PROXY": http_proxy.url, **settings})
        proxy.wait_log(msg="listening")
        assert ("ALL_PROXY: calls to Vault" in proxy.stderr) == warned

    @pytest.mark.parametrize("variable, port", [("HTTP_PROXY", 80), ("ALL_PROXY", 1080)])
    def test_default_port(self, plugin_proxy, network, variable, port):
        with socket.create_server(("127.0.0.1", port)) as listener:
            listener.settimeout(PATIENCE)
            plugin_proxy(VAULT_ADDR="http://vault.test", **{variable: "proxy.test"})
            with listener.accept()[0] as caller:
                assert b" http://vault.test/v1/" in caller.recv(4096)


def test_a_unix_socket_is_never_proxied(plugin_proxy, http_proxy, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "vault"
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        listener.settimeout(PATIENCE)
        plugin_proxy(VAULT_ADDR=f"unix://{path}", HTTP_PROXY=http_proxy.url, VAULT_PROXY_ADDR=http_proxy.url)
        with listener.accept()[0] as caller:
            assert caller.recv(4096).split()[1].startswith(b"/v1/")
    assert http_proxy.connections == 0


@pytest.mark.parametrize("variable", ["VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY", "VAULT_AGENT_ADDR"])
def test_vault_calls_are_diverted(plugin_proxy, plugin, http_proxy, variable):
    assert plugin_proxy(NO_PROXY="*", **{variable: http_proxy.url}).ready().mint().token
    assert plugin.connections == 0
    assert not [call for call in http_proxy.calls if call.target.endswith("/services")]


def test_redirects_can_be_disabled(plugin_proxy, plugin, own):
    leader = own(Server()).up()
    plugin.behaviour = redirect(leader.url, 307)
    plugin_proxy(VAULT_DISABLE_REDIRECTS="true").wait_log("VAULT_DISABLE_REDIRECTS")
    assert leader.connections == 0


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_system_roots(key_proxy, metadata, authority, tmp_path, variable):
    metadata.tls = authority.server_context()
    (directory := tmp_path / "roots").mkdir()
    replace_file(directory / "README", "no certificate")
    damaged = b"-----BEGIN CERTIFICATE-----\n!!\n-----END CERTIFICATE-----\n"
    file = replace_file(directory / "ca.pem", damaged + authority.file.read_bytes())
    settings = {"SERVICE_METADATA_URL": metadata.services_url,
                variable: file if variable == "SSL_CERT_FILE" else f"{tmp_path}/missing:{directory}"}
    assert key_proxy(**settings).ready().mint().token
    replaced = key_proxy(**settings, SERVICE_METADATA_CA_FILE=Authority(tmp_path).file)
    assert "certificate" in replaced.exits(1).stderr


def test_no_roots_at_all(key_proxy, metadata, authority):
    metadata.tls = authority.server_context()
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SSL_CERT_FILE="no", SSL_CERT_DIR="no")
    assert "SSL_CERT_FILE" in proxy.exits(1).logs()[-1]["error"]
    assert len(proxy.logs(msg="doubtful setting")) == 2


@pytest.mark.parametrize("variable", ["VAULT_TOKEN", "BAO_TOKEN"])
def test_token_from_the_environment_is_used_and_never_revoked(plugin_proxy, plugin, variable):
    proxy = plugin_proxy(VAULT_TOKEN_FILE=None, **{variable: VAULT_TOKEN})
    assert proxy.ready().mint().token
    proxy.stop()
    assert not [call for call in plugin.calls if "revoke" in call.target]


def test_token_file_wins_over_the_environment(plugin_proxy):
    assert plugin_proxy(VAULT_TOKEN="hvs.not this").ready().wait_log("VAULT_TOKEN: it is ignored")


def test_no_token_is_sent_to_a_vault_proxy(plugin_proxy, plugin):
    plugin.valid_tokens = {None}
    assert plugin_proxy(VAULT_TOKEN_FILE="none", VAULT_TOKEN=VAULT_TOKEN).ready().mint().token


def test_headers_go_with_each_call_to_vault_alone(plugin_proxy, plugin, metadata):
    assert plugin_proxy(VAULT_HEADERS=json.dumps({"X-Gate": PASSWORD, "X-Blank": ""})).ready().mint().token
    assert {(call.headers["X-Gate"], call.headers["X-Blank"]) for call in plugin.calls} == {(PASSWORD, "")}
    assert "X-Gate" not in metadata.calls[0].headers


@pytest.mark.parametrize("headers", [
    PASSWORD, [PASSWORD], {"X-Gate": 1}, {"X-Gate": f"{PASSWORD}\r\nX: y"}, {f"X: {PASSWORD}": ""},
    {"x-vault-token": PASSWORD},
], ids=str)
def test_bad_headers_are_refused(plugin_proxy, headers):
    assert "VAULT_HEADERS" in plugin_proxy(VAULT_HEADERS=json.dumps(headers)).exits(2).stderr


def test_headers_that_are_ours_are_skipped(plugin_proxy, plugin):
    names = ["host", "Content-Length", "Transfer-Encoding", "Content-Type"]
    proxy = plugin_proxy(VAULT_HEADERS=json.dumps(dict.fromkeys(names, PASSWORD)))
    assert proxy.ready().mint().token
    assert all(f"its {name} is ignored" in proxy.stderr for name in names)
    assert not [call for call in plugin.calls if PASSWORD in str(call.headers)]


@pytest.mark.parametrize("logs_in", [False, True])
@pytest.mark.parametrize("status, cause", [(401, "gateway"), (403, "gateway"), (407, "wants credentials")])
def test_a_gateway_is_not_taken_for_vault(plugin_proxy, plugin, token_file, logs_in, status, cause):
    plugin.behaviour = answer(status, "<h1>No</h1>")
    login = {"VAULT_TOKEN_FILE": None, "VAULT_AUTH_ROLE": "r", "VAULT_AUTH_JWT_FILE": token_file}
    settings = login if logs_in else {}
    assert "policy" not in plugin_proxy(**settings).wait_log(cause)["error"]
    assert cause in plugin_proxy("check", **settings).exits(1).stdout


@pytest.mark.parametrize("status", [401, 403])
def test_a_gateway_may_bar_only_sys(plugin_proxy, plugin, status):
    plugin.on_check = answer(status, "<h1>No</h1>")
    assert plugin_proxy().ready().mint().token


@pytest.mark.parametrize("fault", [None, reset, hang, answer(407), answer(502)],
                         ids=["refused", "reset", "hung", "407", "502"])
def test_a_failing_proxy_is_named(plugin_proxy, http_proxy, fault):
    http_proxy.behaviour = fault
    if not fault:
        http_proxy.down()
    output = plugin_proxy("check", VAULT_HTTP_PROXY=http_proxy.url).exits(1).stdout
    assert "through the proxy in VAULT_HTTP_PROXY" in output


@pytest.mark.parametrize("reply, cause", [
    (b"403 No\r\n\r\n", "CONNECT with HTTP 403"), (b"200 OK\r\n\r\nno TLS at all", "does not speak TLS"),
], ids=["refused", "no TLS"])
def test_advice_fits_a_forced_proxy(plugin_proxy, plugin, http_proxy, reply, cause):
    def tunnel(call):
        head, _, rest = reply.partition(b"\r\n\r\n")
        call.socket.sendall(b"HTTP/1.1 " + head + b"\r\n\r\n")
        call.socket.recv(4096)
        send_raw(rest)(call)
    http_proxy.behaviour = tunnel
    output = plugin_proxy("check", VAULT_ADDR=f"https://{plugin.port.address}",
                          VAULT_HTTP_PROXY=http_proxy.url).exits(1).stdout
    assert cause in output and "the proxy in VAULT_HTTP_PROXY" in output
    assert "NO_PROXY" not in output and "use http://" not in output


def test_the_address_flag_wins_over_an_agent_in_the_environment(plugin_proxy, plugin, http_proxy):
    plugin_proxy("--vault-addr", plugin.url, VAULT_AGENT_ADDR=http_proxy.url).ready()
    assert http_proxy.connections == 0
    assert "VAULT_ADDR: it is ignored" in plugin_proxy(VAULT_AGENT_ADDR=http_proxy.url).ready().stderr
    assert not plugin_proxy(VAULT_AGENT_ADDR=plugin.url).ready().logs(msg="doubtful setting")


def test_no_proxy_outside_ascii_is_named(key_proxy):
    assert "NO_PROXY: an entry is not ASCII" in key_proxy(NO_PROXY="a,\u00a0b").ready().stderr


@pytest.mark.private_network
def test_a_late_default_file_wins_over_the_environment(plugin_proxy, plugin, network, tmp_path):
    (sink := tmp_path / "sink").mkdir()
    # A root of its own, in which /vault can be made without touching the machine's.
    network.wrapper += ["/bin/sh", "-ec", """
        mkdir -p "$0/vault/secrets"; mount --bind "$1" "$0/vault/secrets"; shift
        for top in /*; do
            if [ -d "$top" ] && mkdir "$0$top"; then mount --rbind "$top" "$0$top"; fi
        done
        exec /usr/sbin/chroot "$0" "$@"
    """, str(tmp_path / "root"), str(sink)]
    plugin.valid_tokens.add("hvs.stray")
    proxy = plugin_proxy(VAULT_TOKEN_FILE=None, VAULT_TOKEN="hvs.stray").ready()
    replace_file(sink / "token", VAULT_TOKEN)
    assert proxy.mint().token
    assert [plugin.calls[i].headers["X-Vault-Token"] for i in (0, -1)] == ["hvs.stray", VAULT_TOKEN]


def test_replaced_roots_are_named_and_read_within_a_bound(key_proxy, metadata, authority, tmp_path):
    metadata.tls = authority.server_context()
    (directory := tmp_path / "roots").mkdir()
    for name in "abc":
        os.truncate(replace_file(directory / name, ""), 3 << 20)
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url, SSL_CERT_FILE=Authority(tmp_path).file,
                      SSL_CERT_DIR=directory).exits(1)
    assert "SSL_CERT_FILE or SSL_CERT_DIR" in proxy.logs()[-1]["error"]
    assert "only up to 8 MiB" in proxy.stderr


def test_unsupported_variables_are_named_once(plugin_proxy):
    names = [prefix + name for prefix in ("VAULT_", "BAO_")
             for name in ("CLIENT_TIMEOUT", "MAX_RETRIES", "MFA", "RATE_LIMIT", "SRV_LOOKUP", "WRAP_TTL")]
    settings = dict.fromkeys(names, PASSWORD)
    for output in plugin_proxy(**settings).ready().stderr, plugin_proxy("check", **settings).exits(0).stdout:
        assert [output.count(f"{name}: it is unsupported") for name in names] == [1] * len(names)


def test_the_key_signer_leaves_these_to_other_programs(key_proxy):
    names = ["VAULT_TOKEN", "VAULT_HEADERS", "VAULT_AGENT_ADDR", "VAULT_PROXY_ADDR", "VAULT_MFA"]
    assert not key_proxy(**dict.fromkeys(names, "not ours")).ready().logs(level="WARN")
