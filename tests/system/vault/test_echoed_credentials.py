"""A peer may quote our request in any part of its reply. What we sent it is never repeated."""

import base64
import json

import pytest

from harness.api_server import ApiServer
from harness.proxy import PASSWORD
from harness.standin import Server
from harness.support import replace_file
from harness.trust import Provider

SECRET = "s.Zq7RkW2mXv9TbN4cYh8LdF3g"


def assert_hidden(proxy, *secrets, words="[hidden]"):
    proxy.wait_log(words)
    said = (proxy.mint().text + proxy.probe("/statusz").text + proxy.probe("/readyz?verbose").text
            + proxy.stderr).lower()
    for secret in secrets:
        assert not [at for at in range(len(secret) - 7) if secret[at:at + 8].lower() in said]


def in_errors(status, padding=""):
    return lambda call, text: call.reply(status, {"errors": [padding + text]})


@pytest.mark.parametrize("echo", [in_errors(400), in_errors(403), in_errors(500, "x" * 290)],
                         ids=["400", "403", "cut"])
def test_vault_token_in_an_error(plugin_proxy, plugin, token_file, echo):
    replace_file(token_file, SECRET)
    plugin.behaviour = lambda call: echo(call, call.headers["X-Vault-Token"])
    assert_hidden(plugin_proxy(), SECRET)


def test_vault_token_in_a_redirect(plugin_proxy, plugin, token_file):
    replace_file(token_file, SECRET)
    plugin.behaviour = lambda call: (call.reply(200, "<html>") if SECRET in call.target else call.reply(
        307, headers={"Location": f"{plugin.url}/login/{call.headers['X-Vault-Token']}"}))
    assert_hidden(plugin_proxy(), SECRET)


def test_vault_token_as_the_id_of_a_mint(plugin_proxy, plugin, token_file):
    replace_file(token_file, SECRET)
    plugin.valid_tokens = {SECRET}
    plugin.on_sign = lambda call: call.reply(
        200, {"request_id": SECRET, "data": {"token": plugin.encode({"sub": "ncp", "exp": 2 ** 32})}})
    proxy = plugin_proxy().ready()
    assert proxy.mint().status == 200
    assert_hidden(proxy, SECRET)


def test_vault_token_in_the_refusal_of_a_signature(transit_proxy, transit, relay):
    def refuse(call):
        call.reply(200, {"data": {"batch_results": [{"error": call.headers["X-Vault-Token"]}]}})
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url).ready()
    relay.faults["/sign/"] = refuse
    assert "[hidden]" in proxy.mint().text
    assert_hidden(proxy, relay.calls[0].headers["X-Vault-Token"])


def test_login_credential(plugin_proxy, plugin, tmp_path):
    plugin.behaviour = lambda call: call.reply(400, {"errors": [call.body.decode()]})
    proxy = plugin_proxy(VAULT_TOKEN_FILE=None, VAULT_AUTH_ROLE="proxy",
                         VAULT_AUTH_JWT_FILE=replace_file(tmp_path / "jwt", SECRET))
    assert_hidden(proxy, SECRET)


@pytest.mark.parametrize("setting", ["VAULT_ADDR", "VAULT_PROXY_ADDR", "VAULT_HEADERS"])
def test_what_a_gateway_before_vault_is_sent(plugin_proxy, plugin, setting):
    def echo(call):
        call.reply(400, {"errors": [call.headers["Authorization"] or call.headers["Proxy-Authorization"]]})
    plugin.behaviour = echo
    basic = base64.b64encode(f"user:{PASSWORD}".encode()).decode()
    value = (json.dumps({"Authorization": f"Basic {basic}"}) if setting == "VAULT_HEADERS"
             else f"http://user:{PASSWORD}@{plugin.port.address}")
    assert_hidden(plugin_proxy(**{setting: value}), basic)


@pytest.mark.parametrize("place", ["issuer", "jwks_uri", "kid", "location"])
def test_an_issuers_bearer_token(trusting, own, authority, tmp_path, place):
    idp = own(Provider(authority.server_context())).up()
    if place == "kid":
        idp.keys = [{"kty": "oct", "kid": SECRET}]
    elif place == "location":
        idp.on_keys = lambda call: call.reply(302, headers={"Location": f"{idp.url}/{SECRET}"})
    else:
        idp.discovery = {place: "x" * 241 + SECRET if place == "issuer" else f"{idp.url}/{SECRET}"}
    entry = {"ca_file": str(authority.file), "bearer_token_file": str(replace_file(tmp_path / "t", SECRET))}
    assert_hidden(trusting(idp, entry=entry), SECRET)


def test_the_password_of_the_service_list(key_proxy, own):
    def echo(call):
        if call.target == "/":
            call.reply(302, headers={"Location": "/" + call.headers["Authorization"].split()[1]})
        else:
            call.reply(503)
    server = own(Server(echo)).up()
    proxy = key_proxy(SERVICE_METADATA_URL=f"http://user:{PASSWORD}@{server.port.address}/")
    assert_hidden(proxy, base64.b64encode(f"user:{PASSWORD}".encode()).decode())


def test_the_pods_token_from_the_api_server(key_proxy, own, authority, tmp_path):
    api = own(ApiServer(authority, tmp_path)).up()
    api.pod_token = SECRET
    replace_file(api.credentials / "token", SECRET)
    api.faults["GET"] = lambda call: call.reply(500, SECRET, {"Transfer-Encoding": SECRET})
    proxy = key_proxy(SIGNING_KEY_FILE=None, KEY_STORE="secret:keys", **api.settings)
    assert "encoding" in proxy.exits(1).stderr.lower() and SECRET[:8] not in proxy.stderr
