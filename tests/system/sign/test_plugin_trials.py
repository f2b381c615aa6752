"""The plugin signer's readiness with several roles, and with a token that Vault will not describe."""

import jwt
import pytest

from harness.nvcf import DENIED, ROLE, SIGN_PATH, Plugin
from harness.standin import answer, hang
from harness.steady_load import SteadyLoad
from harness.support import PATIENCE, wait_for
from harness.trust import bearer, resolved

UNKNOWN_ROLE = answer(400, {"errors": ["unknown role"]})
REFUSALS = {"403": answer(403, DENIED), "404": answer(404, {"errors": []})}


def trials(proxy):
    return proxy.logs(msg="trial mint discarded")


@pytest.fixture
def broken(plugin):
    """The behaviour of each role that does not mint."""
    roles = {}
    plugin.on_sign = lambda call: roles.get(call.target.rpartition("/")[2], plugin.sign)(call)
    return roles


@pytest.fixture
def set_roles(plugin, trust_file, idp):
    """Gives each role to the caller of the same name."""
    def write(*names):
        plugin.roles.update({name: [name] for name in names})
        rules = [idp.rule(claims={"sub": name}, scopes=None, role=name) for name in names]
        return trust_file.write([idp.entry()], rules)
    return write


@pytest.fixture
def with_roles(plugin_proxy, set_roles, idp):
    return lambda *names: resolved(plugin_proxy(TRUST_FILE=set_roles(*names), SIGNER_GRACE="0s"), idp)


@pytest.mark.slow
def test_callers_who_keep_failing_make_the_pod_unready(plugin_proxy, plugin):
    proxy = plugin_proxy(SIGNER_GRACE="1s", RATE_LIMIT=0).ready()
    plugin.on_sign = UNKNOWN_ROLE
    with SteadyLoad(proxy):
        assert "unknown role" in proxy.unready().probe("/readyz?verbose").text
    assert len(proxy.logs(msg="dependency ready", dependency="signer")) == 1
    plugin.on_sign = plugin.sign
    proxy.ready()
    [trial] = trials(proxy)
    assert trial["jti"] == jwt.decode(plugin.minted[-1], options={"verify_signature": False})["jti"]
    assert trial["path"] == f"{SIGN_PATH}/{ROLE}" and trial["request_id"]


@pytest.mark.parametrize("fault", [UNKNOWN_ROLE, answer(403, DENIED), answer(500), answer(200, "<html>")],
                         ids=["400", "403", "500", "garbled"])
def test_broken_roles_never_take_the_pod_from_the_others(with_roles, broken, idp, plugin, fault):
    proxy = with_roles("a", "b", "good")
    broken.update(a=fault, b=fault)
    assert bearer(proxy, idp.token(sub="a")).status >= 500
    proxy.wait_log(msg="trial mint discarded", path=f"{SIGN_PATH}/good")
    for name in "ab" * 20:
        assert bearer(proxy, idp.token(sub=name)).status >= 500
        assert proxy.probe().status == 200
    assert not proxy.retries("signer") and len(plugin.minted) == 1


@pytest.mark.slow
def test_role_that_hangs_does_not_take_the_pod_either(with_roles, broken, idp):
    proxy = with_roles("a", "good")
    broken["a"] = hang
    assert bearer(proxy, idp.token(sub="a")).status == 503
    proxy.wait_log(msg="trial mint discarded")
    assert not proxy.retries("signer")


def test_pod_is_unready_while_every_role_fails_though_only_one_is_asked_for(with_roles, broken, idp):
    proxy = with_roles("a", "b", "c")
    assert bearer(proxy, idp.token(sub="b")).token
    broken.update(dict.fromkeys("abc", UNKNOWN_ROLE))
    assert bearer(proxy, idp.token(sub="a")).status == 502
    proxy.unready().wait_retries("signer", 3)
    assert proxy.probe().status == 503
    del broken["c"]
    proxy.wait_until(lambda: bearer(proxy, idp.token(sub="a")) and proxy.probe().status == 200, "readiness")
    assert {trial["path"] for trial in trials(proxy)} == {f"{SIGN_PATH}/c"}


def test_role_that_leaves_the_trust_file_is_forgotten(with_roles, set_roles, broken, idp, plugin):
    proxy = with_roles("old")
    broken["old"] = UNKNOWN_ROLE
    assert bearer(proxy, idp.token(sub="old")).status == 502
    proxy.wait_log(msg="trial mint failed")
    assert proxy.probe().status == 503
    set_roles("new")
    proxy.ready()
    assert not plugin.minted


@pytest.mark.parametrize("refusal", [*REFUSALS.values(), answer(200, {})], ids=[*REFUSALS, "200"])
def test_vault_that_answers_everything_alike_is_not_ready(plugin_proxy, plugin, refusal):
    plugin.on_check = plugin.on_sign = refusal
    proxy = plugin_proxy()
    proxy.wait_retries("signer", 3)
    assert proxy.probe().status == 503
    plugin.on_sign = plugin.sign
    assert len(trials(proxy.ready())) == 1


@pytest.mark.parametrize("refusal", REFUSALS)
def test_check_mints_nothing_and_says_what_it_could_not_prove(plugin_proxy, plugin, refusal):
    assert "unproven" not in plugin_proxy("check").exits(0).stdout
    plugin.on_check = REFUSALS[refusal]
    assert "[+]signer ok: plugin, but unproven" in plugin_proxy("check").exits(0).stdout
    assert not plugin.sign_calls


@pytest.mark.slow
def test_only_an_idle_proxy_needs_trials_to_watch_its_token(plugin_proxy, plugin, own):
    """All three wait for the same 30 s."""
    def start(vault):
        return plugin_proxy(VAULT_ADDR=vault.url, SIGNER_GRACE="0s").ready()

    sign_only, full = own(Plugin()).up(), own(Plugin()).up()
    plugin.on_check = sign_only.on_check = REFUSALS["403"]
    busy, idle, was_told = start(plugin), start(sign_only), start(full)
    assert was_told.mint().token
    sign_only.behaviour = full.behaviour = REFUSALS["403"]
    with SteadyLoad(busy, callers=1) as load:
        wait_for(lambda: len(plugin.checks) > 1, "the next check", timeout=2 * PATIENCE)
        load.wait_replies()
    assert len(trials(busy)) == 1 and busy.probe().status == 200
    idle.unready()
    was_told.unready()
