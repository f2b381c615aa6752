"""Signing through Vault's JWT plugin, which a stand-in plays unless the test says otherwise."""

import base64

import pytest

from harness.nvcf import DENIED, ROLE, SEALED, SIGN_PATH, VAULT_TOKEN
from harness.proxy import MINT
from harness.standin import Gate, answer, hang, hang_up, reset
from harness.support import mount_secret, replace_file
from harness.vault_setup import PluginRelay

NEW_TOKEN = "hvs.second-token"


def tokens_shown(calls):
    return [call.headers["X-Vault-Token"] for call in calls]


def signer_report(proxy):
    return next(line for line in proxy.probe("/readyz?verbose").text.splitlines() if "]signer" in line)


def test_sign_request_follows_the_contract(plugin_proxy, plugin):
    proxy = plugin_proxy(RETRY_INITIAL=None, RETRY_MAX=None).ready()
    assert plugin.checks and not plugin.sign_calls
    assert proxy.mint(headers={"X-Vault-Token": "from-the-caller"}).token == plugin.minted[-1]
    [call] = plugin.sign_calls
    assert (call.method, call.target, call.body) == ("PUT", f"/v1/{SIGN_PATH}/{ROLE}", b"null")
    assert call.headers.get_all("X-Vault-Token") == [VAULT_TOKEN]
    assert call.headers["X-Vault-Request"] == "true"


def test_role_prefix_and_repeated_slashes(plugin_proxy, plugin):
    plugin.roles = {"other": ["x"]}
    sloppy_path = f"/{SIGN_PATH}/".replace("/", "//")
    proxy = plugin_proxy(VAULT_ADDR=plugin.url + "/vault/", SIGN_PATH=sloppy_path, ROLE="other")
    assert proxy.ready().mint().token
    assert plugin.sign_calls[0].target == f"/vault/v1/{SIGN_PATH}/other"


def test_connections_are_pooled(plugin_proxy, plugin, own):
    proxy = plugin_proxy(RATE_LIMIT=0).ready()
    callers = [own(proxy.connect()) for _ in range(16)]
    for _ in range(10):
        for caller in callers:
            caller.send(MINT)
        assert all(caller.receive().token for caller in callers)
    assert len(plugin.sign_calls) == 160
    assert plugin.connections <= len(callers)


def test_slow_mint_holds_up_no_other(plugin_proxy, plugin):
    proxy = plugin_proxy().ready()
    gate = Gate(plugin.sign)
    plugin.script.append(gate)
    with proxy.connect() as slow:
        slow.send(MINT)
        gate.wait_held()
        quick = proxy.mint().token
        gate.open()
        assert [quick, slow.receive().token] == list(plugin.minted)


def test_body_cannot_narrow_and_other_keys_are_ignored(plugin_proxy, plugin):
    proxy = plugin_proxy().ready()
    for body in ({"scopes": ["list_functions"]}, {"audiences": ["ncp"]}, {"ttl": "1m"}, "[]", "garbage"):
        assert proxy.mint(body).refusal[0] == 400, body
    assert not plugin.sign_calls
    assert proxy.mint({"description": "mine", "claims": {"sub": "root"}}).token
    assert plugin.sign_calls[0].body == b"null"


def test_no_keys_are_published(plugin_proxy):
    proxy = plugin_proxy().ready()
    assert proxy.get("/.well-known/jwks.json").status == 404
    assert proxy.get("/.well-known/openid-configuration").status == 404


def token_reply(payload):
    encoded = base64.urlsafe_b64encode(payload.encode()).decode().rstrip("=")
    return answer(200, {"data": {"token": f"e30.{encoded}.c2ln"}})


UNAVAILABLE, INVALID = (503, "signer_unavailable"), (502, "signer_error")
FAILED_MINTS = {
    "sealed": (answer(503, SEALED), UNAVAILABLE),
    "500": (answer(500, {"errors": ["internal error"]}), UNAVAILABLE),
    "429": (answer(429, {"errors": ["rate limit quota exceeded"]}), UNAVAILABLE),
    "reset": (reset, UNAVAILABLE),
    "hang-up": (hang_up, UNAVAILABLE),
    "hang": (hang, UNAVAILABLE),
    "unknown role": (answer(400, {"errors": ["unknown role"]}), INVALID),
    "not JSON": (answer(200, "<html>"), INVALID),
    "no data": (answer(200, {"data": None}), INVALID),
    "token not a string": (answer(200, {"data": {"token": 7}}), INVALID),
    "token of two parts": (answer(200, {"data": {"token": "e30.e30"}}), INVALID),
    "payload not base64url": (answer(200, {"data": {"token": "e30.!!!.c2ln"}}), INVALID),
    "payload not an object": (token_reply("[]"), INVALID),
    "exp not a number": (token_reply('{"exp":"soon"}'), INVALID),
    "scopes not strings": (token_reply('{"scopes":[1]}'), INVALID),
    "over the size limit": (answer(200, " " * 2**21), INVALID),
}


@pytest.mark.parametrize("failure", FAILED_MINTS)
def test_failed_mint_is_refused_and_the_next_succeeds(plugin_proxy, plugin, failure):
    plugin.on_sign, refusal = FAILED_MINTS[failure]
    proxy = plugin_proxy().ready()
    assert proxy.mint().refusal == refusal
    proxy.wait_log(decision="refused")
    assert proxy.probe().status == 200
    plugin.on_sign = plugin.sign
    assert proxy.mint().token in plugin.minted


@pytest.mark.slow
@pytest.mark.parametrize("failure", FAILED_MINTS)
def test_passing_check_does_not_erase_failing_mints(plugin_proxy, plugin, failure):
    plugin.on_sign, refusal = FAILED_MINTS[failure]
    proxy = plugin_proxy(SIGNER_GRACE="1s").ready()
    assert proxy.mint().refusal == refusal
    proxy.unready()
    plugin.on_sign = plugin.sign
    proxy.ready()
    assert len(plugin.minted) == len(proxy.logs(msg="trial mint discarded")) == 1
    assert not proxy.logs(decision="issued")


@pytest.mark.parametrize("form", ["{}\n", "{}\r\n", " \t{} \n\n", "\ufeff{}\r\n"], ids=ascii)
def test_token_file_is_trimmed(plugin_proxy, plugin, token_file, form):
    replace_file(token_file, form.format(VAULT_TOKEN))
    assert plugin_proxy().ready().mint().token
    assert set(tokens_shown(plugin.calls)) == {VAULT_TOKEN}


@pytest.mark.parametrize("content", [None, "", " \n", f"{VAULT_TOKEN}\r\nX-Injected: 1"],
                         ids=["missing", "empty", "blank", "two lines"])
def test_unusable_token_file_is_waited_for(plugin_proxy, plugin, token_file, content):
    token_file.unlink()
    if content is not None:
        replace_file(token_file, content)
    proxy = plugin_proxy()
    proxy.wait_retries("signer", 2)
    assert str(token_file) in signer_report(proxy)
    assert proxy.mint().refusal == UNAVAILABLE
    assert not plugin.calls
    replace_file(token_file, VAULT_TOKEN)
    assert proxy.ready().mint().token


def test_token_file_is_followed_while_the_old_token_still_works(plugin_proxy, plugin, tmp_path):
    path = mount_secret(tmp_path / "secrets", "token", VAULT_TOKEN)
    proxy = plugin_proxy(VAULT_TOKEN_FILE=path).ready()
    plugin.valid_tokens.add(NEW_TOKEN)
    mount_secret(path.parent, path.name, NEW_TOKEN)
    proxy.wait_until(lambda: proxy.mint().token and NEW_TOKEN in tokens_shown(plugin.calls), "the new token")


def test_403_reads_the_token_file_again_and_retries(plugin_proxy, plugin, token_file):
    def rotate(call):
        plugin.valid_tokens = {NEW_TOKEN}
        replace_file(token_file, NEW_TOKEN)
        plugin.route(call)

    proxy = plugin_proxy().ready()
    plugin.script.append(rotate)
    assert proxy.mint().token
    assert tokens_shown(plugin.sign_calls) == [VAULT_TOKEN, NEW_TOKEN]


def test_403_is_retried_only_once(plugin_proxy, plugin, token_file):
    def rotate_and_deny(call):
        token = f"hvs.token-{len(plugin.calls)}"
        plugin.valid_tokens.add(token)
        replace_file(token_file, token)
        call.reply(403, DENIED)

    plugin.on_sign = rotate_and_deny
    proxy = plugin_proxy(RETRY_INITIAL="1h", RETRY_MAX="1h").ready()
    assert proxy.mint().refusal in (UNAVAILABLE, INVALID)
    assert len(plugin.sign_calls) == 2


@pytest.mark.parametrize("reply", [answer(404, {"errors": []}), answer(403, DENIED)], ids=["404", "403"])
def test_check_passes_when_we_may_not_ask(plugin_proxy, plugin, reply):
    plugin.on_check = reply
    assert plugin_proxy().ready().mint().token


@pytest.mark.parametrize("attribute, broken, named, level", [
    ("on_check", answer(503, SEALED), "sealed", "WARN"),
    ("on_check", answer(500, {"errors": ["storage\n\tfailed"]}), "storage", "WARN"),
    ("valid_tokens", set(), "token", "ERROR"),
    ("roles", {}, "policy", "ERROR"),
], ids=["sealed", "500", "dead token", "no policy"])
def test_failed_check_keeps_waiting_until_fixed(plugin_proxy, plugin, attribute, broken, named, level):
    repaired = getattr(plugin, attribute)
    setattr(plugin, attribute, broken)
    proxy = plugin_proxy()
    assert proxy.wait_retries("signer", 3)[0]["level"] == level
    assert proxy.probe().status == 503
    assert named in signer_report(proxy)
    setattr(plugin, attribute, repaired)
    proxy.ready()
    assert not plugin.sign_calls


def test_mint_is_tried_although_the_check_fails(plugin_proxy, plugin):
    plugin.on_check = answer(500)
    proxy = plugin_proxy(RETRY_INITIAL="1h", RETRY_MAX="1h")
    proxy.wait_log(dependency="signer", attempt=1)
    assert proxy.mint().token
    assert proxy.probe().status == 200


def test_outage_fails_readiness_only_after_the_grace(plugin_proxy, plugin):
    patient, strict = plugin_proxy(SIGNER_GRACE="1h").ready(), plugin_proxy(SIGNER_GRACE="100ms").ready()
    plugin.down()
    for proxy in (patient, strict):
        reply = proxy.mint()
        assert reply.refusal == UNAVAILABLE
        assert int(reply.headers["Retry-After"]) >= 1
    assert "signer" in strict.unready().probe().text
    assert patient.probe().status == 200
    plugin.up()
    assert strict.ready().mint().token


def test_vault_over_tls(plugin_proxy, plugin, authority):
    plugin.tls = authority.server_context()
    assert plugin_proxy(VAULT_ADDR=plugin.url, VAULT_CACERT=authority.file).ready().mint().token


@pytest.mark.slow
def test_untrusted_vault_is_permanent_and_gets_no_token(plugin_proxy, plugin, authority):
    plugin.tls = authority.server_context()
    assert "VAULT_CACERT" in str(plugin_proxy(VAULT_ADDR=plugin.url).exits(1).logs()[-1])
    assert not plugin.calls


@pytest.mark.parametrize("default_policy", [True, False])
def test_check_passes_on_a_real_vault(plugin_proxy, vault, own, token_file, default_policy):
    policy = f'path "{SIGN_PATH}/{ROLE}" {{ capabilities = ["create", "update", "read"] }}'
    replace_file(token_file, vault.new_token("plugin-signer", policy, no_default_policy=not default_policy))
    relay = own(PluginRelay(vault)).up()
    assert not plugin_proxy(VAULT_ADDR=relay.url).ready().retries("signer")
    assert len(relay.plugin.minted) == (0 if default_policy else 1)


def test_real_vault_tells_a_dead_token_from_a_missing_policy(plugin_proxy, vault, token_file):
    proxy = plugin_proxy(VAULT_ADDR=vault.url)
    proxy.wait_log("token", dependency="signer", level="ERROR")
    assert "policy" not in signer_report(proxy)
    replace_file(token_file, vault.new_token("plugin-wrong", 'path "other" { capabilities = ["read"] }'))
    proxy.wait_until(lambda: "policy" in signer_report(proxy), "the missing policy to be named")
    assert proxy.probe().status == 503
