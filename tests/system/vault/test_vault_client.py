"""Vault's client conventions."""

import contextlib

import pytest

from harness.crypto import Authority
from harness.nvcf import SEALED
from harness.standin import answer, hang_up
from harness.steady_load import SteadyLoad
from harness.support import wait_for
from harness.vault_servers import TlsVault
from harness.vault_setup import Relay, Transit


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A Transit key in a TlsVault."""
    directory = tmp_path_factory.mktemp("tls")
    with contextlib.closing(TlsVault(directory, Authority(directory))) as vault:
        yield Transit(vault.up())


def redirect_to(url, status=307):
    return lambda call: call.reply(status, headers={"Location": url + call.target})


@pytest.mark.parametrize("prefix", ["VAULT", "BAO"])
@pytest.mark.parametrize("name", ["CACERT", "CACERT_BYTES", "CAPATH"])
def test_ca_settings(transit_proxy, secure, tmp_path, prefix, name):
    ca = secure.vault.authority.file
    directory = tmp_path / "authorities"
    directory.mkdir()
    Authority(directory)
    (directory / "any-name").write_text(ca.read_text())
    value = {"CACERT": ca, "CACERT_BYTES": ca.read_text(), "CAPATH": directory}[name]
    settings = {"VAULT_ADDR": None, f"{prefix}_ADDR": secure.vault.tls_url, f"{prefix}_{name}": value}
    assert transit_proxy(secure, **settings).ready().mint().token


def test_ca_file_wins_over_the_text_and_an_unknown_ca_is_fatal(transit_proxy, secure, authority):
    proxy = transit_proxy(secure, VAULT_ADDR=secure.vault.tls_url, VAULT_CACERT=authority.file,
                          VAULT_CACERT_BYTES=secure.vault.authority.file.read_text())
    assert "certificate" in proxy.exits(1).logs()[-1]["error"]


def test_bao_names_win(transit_proxy, transit, relay):
    assert transit_proxy(transit, VAULT_ADDR=relay.url, BAO_ADDR=transit.vault.url).ready().mint().token
    assert not relay.calls


def test_skip_verify_works_and_warns(transit_proxy, secure):
    proxy = transit_proxy(secure, VAULT_ADDR=secure.vault.tls_url, VAULT_SKIP_VERIFY="true")
    assert proxy.ready().mint().token
    assert proxy.wait_log("VAULT_SKIP_VERIFY", level="WARN")


def test_client_certificate_and_server_name_are_both_needed(transit_proxy, secure):
    certificate, key = secure.vault.authority.issue(["proxy.test"])
    base = {"VAULT_ADDR": secure.vault.mutual_url, "VAULT_CACERT": secure.vault.authority.file}
    identity = {"VAULT_CLIENT_CERT": certificate, "VAULT_CLIENT_KEY": key}
    name = {"VAULT_TLS_SERVER_NAME": "vault.test"}
    assert transit_proxy(secure, **base, **identity, **name).ready().mint().token
    assert "host name" in transit_proxy(secure, "check", **base, **identity).exits(1).stdout
    assert "[-]signer" in transit_proxy(secure, "check", **base, **name).exits(1).stdout


def test_unix_socket(transit_proxy, secure):
    assert transit_proxy(secure, VAULT_ADDR=f"unix://{secure.vault.socket}").ready().mint().token


def test_plain_http_to_a_tls_port_names_the_fix(transit_proxy, secure):
    proxy = transit_proxy(secure, "check", VAULT_ADDR=secure.vault.tls_url.replace("https", "http"))
    assert "use https://" in proxy.exits(1).stdout


def test_every_request_has_the_namespace_and_mounts_may_have_slashes(transit_proxy, transit, relay, auth):
    auth.set_role(transit.name)
    settings = {**auth.settings, "VAULT_AUTH_MOUNT": f"/{auth.mount}/", "TRANSIT_MOUNT": f"/{transit.name}/"}
    assert transit_proxy(transit, VAULT_ADDR=relay.url + "/", VAULT_NAMESPACE="a/b", **settings).mint().token
    assert relay.calls_to("/login") and not relay.calls_to("//")
    assert {(call.headers["X-Vault-Namespace"], call.headers["X-Vault-Request"]) for call in relay.calls} == {
        ("a/b", "true")}


@pytest.mark.parametrize("status", [301, 302, 307])
def test_one_redirect_is_followed_and_never_remembered(transit_proxy, transit, relay, status):
    relay.behaviour = redirect_to(transit.vault.url, status)
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url).ready()
    for count in (1, 2):
        assert proxy.verify(proxy.mint().token)
        assert len(relay.calls_to("/sign/")) == count


def test_redirect_from_https_to_http_is_refused(transit_proxy, transit, relay, own, authority):
    standby = own(Relay(transit.vault, authority.server_context())).up()
    proxy = transit_proxy(transit, VAULT_ADDR=standby.url, VAULT_CACERT=authority.file).ready()
    standby.behaviour = redirect_to(relay.url)
    reply = proxy.mint()
    assert reply.refusal == (502, "signer_error") and "from https to" in reply.text
    assert relay.connections == 0


def test_second_redirect_starts_again_at_the_configured_address(transit_proxy, transit, relay, own):
    former_leader, third = own(Relay(transit.vault)).up(), own(Relay(transit.vault)).up()
    former_leader.behaviour = redirect_to(third.url)
    relay.once("/sign/", redirect_to(former_leader.url))
    assert transit_proxy(transit, VAULT_ADDR=relay.url).ready().mint().token
    assert (len(former_leader.calls), third.connections) == (1, 0)


def test_redirect_to_a_dead_leader_is_retried(transit_proxy, transit, relay, port):
    relay.once("/sign/", *[redirect_to(f"http://{port.address}")] * 2)
    assert transit_proxy(transit, VAULT_ADDR=relay.url).ready().mint().token
    assert len(relay.calls_to("/sign/")) == 3


@pytest.mark.parametrize("fault", [hang_up, answer(500)], ids=["no reply", "500"])
def test_request_that_reached_the_leader_is_repeated_only_once(transit_proxy, transit, relay, own, fault):
    leader = own(Relay(transit.vault)).up()
    leader.behaviour = fault
    relay.faults["/sign/"] = redirect_to(leader.url)
    assert transit_proxy(transit, VAULT_ADDR=relay.url).ready().mint().refusal == (503, "signer_unavailable")
    assert len(leader.calls) == 2


@pytest.mark.parametrize("status, said", [
    (412, "required index state not present"),
    (500, "local node not active but active cluster node not found"),
    (503, "no active Vault instance found"),
])
def test_lag_and_elections_are_retried(transit_proxy, transit, relay, status, said):
    relay.once("/sign/", *[answer(status, {"errors": [said]})] * 2)
    assert transit_proxy(transit, VAULT_ADDR=relay.url).ready().mint().token
    assert len(relay.calls_to("/sign/")) == 3


@pytest.mark.slow
def test_retries_end_with_the_mints_deadline(transit_proxy, transit, relay):
    relay.faults["/sign/"] = answer(412, {"errors": []})
    reply = transit_proxy(transit, VAULT_ADDR=relay.url).ready().mint()
    assert reply.refusal == (503, "signer_unavailable")
    assert 2 < len(relay.calls_to("/sign/")) <= 15  # pauses of 0.1, 0.2 and then 0.4 s, within 5 s


def test_pooled_connection_is_dropped_after_a_503(transit_proxy, transit, relay):
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url).ready()
    assert proxy.mint().token and relay.connections == 1
    sealed = relay.calls[0].socket
    relay.behaviour = lambda call: (answer(503, SEALED) if call.socket is sealed else relay.forward)(call)
    assert proxy.mint().refusal == (503, "signer_unavailable")
    with SteadyLoad(proxy, callers=1) as load:
        wait_for(lambda: relay.calls[-1].socket is relay.calls[-2].socket is not sealed, "pooling to resume")
        load.wait_replies()
    assert load.tokens
