"""Changing the trust file under a running proxy."""

import json
import os
import signal

import pytest

from harness.client import encode_request
from harness.standin import Gate, answer
from harness.support import mount_secret, replace_file
from harness.trust import (
    EXCHANGE_ROUTE, FORM, NO_RETRIES, Provider, bearer, exchange_form, exchanged_claims, issuer_states,
    resolved,
)


@pytest.fixture
def reload(trust_file):
    def write_and_wait(proxy, issuers, rules):
        trust_file.write(issuers, rules)
        before = len(proxy.logs(msg="file reloaded", file=str(trust_file.path)))
        proxy.send_signal(signal.SIGHUP)
        proxy.wait_until(lambda: len(proxy.logs(msg="file reloaded", file=str(trust_file.path))) > before,
                         "a reload")
    return write_and_wait


def test_config_map_update_changes_the_rules_and_keeps_the_keys(key_proxy, idp, tmp_path):
    def mount(*rules, **changes):
        content = json.dumps({"issuers": [idp.entry(**changes)], "rules": rules})
        return mount_secret(tmp_path / "config", "trust.json", content)
    proxy = resolved(key_proxy(TRUST_FILE=mount(idp.rule())), idp)
    idp.down()
    mount(idp.rule(claims={"sub": "bob"}), audiences=["new"], subject_prefix="staff:")
    proxy.wait_log(msg="file reloaded")
    assert exchanged_claims(proxy, idp.token(sub="bob", aud="new"))["sub"] == "staff:bob"
    assert bearer(proxy, idp.token(aud="new")).status == 403
    assert bearer(proxy, idp.token(sub="bob")).status == 401
    assert issuer_states(proxy)[idp.issuer]["attempts"] == 1


def test_unresolved_issuer_keeps_its_one_resolver(trusting, idp, reload):
    idp.behaviour = answer(503)
    proxy = trusting(idp, **NO_RETRIES).ready()
    proxy.wait_log(level="WARN", issuer=idp.issuer)
    for _ in range(5):
        reload(proxy, [idp.entry()], [idp.rule()])
    assert issuer_states(proxy)[idp.issuer]["attempts"] == len(idp.calls) == 1


@pytest.mark.slow
def test_issuers_come_and_go_without_leaking(trusting, idp, own, authority, reload):
    """Memory is checked at exit, by LeakSanitizer."""
    other = own(Provider(authority.server_context())).up()
    kept = idp.entry(subject_prefix="a:")
    proxy = resolved(trusting(idp, entry=kept), idp)

    def descriptors():
        return len(os.listdir(f"/proc/{proxy.process.pid}/fd"))
    before = descriptors()
    for _ in range(10):
        reload(proxy, [other.entry(subject_prefix="b:", ca_file=str(authority.file)), kept], [other.rule()])
        proxy.wait_until(lambda: bearer(proxy, other.token()).status == 200, "the added issuer")
        reload(proxy, [kept], [idp.rule()])
        proxy.wait_until(lambda: "not configured" in bearer(proxy, other.token()).text, "its removal")
    assert list(issuer_states(proxy)) == [idp.issuer]
    assert f'"{other.issuer}"' not in proxy.get("/metrics").text
    assert idp.key_fetches == 1
    proxy.wait_until(lambda: descriptors() <= before, "its connections to close")


def test_changed_source_drops_the_keys_from_the_old_one(trusting, idp, late_idp, reload):
    proxy = resolved(trusting(idp), idp)
    reload(proxy, [idp.entry(jwks_url=late_idp.url + "/keys")], [idp.rule()])
    assert bearer(proxy, idp.token()).refusal == (401, "issuer_unresolved")
    late_idp.up()
    proxy.wait_until(lambda: bearer(proxy, late_idp.token(iss=idp.issuer)).status == 200, "the new keys")
    assert bearer(proxy, idp.token()).refusal == (401, "invalid_token")


@pytest.mark.parametrize("status", [503, 404])
def test_required_issuer_added_by_a_reload_never_ends_the_process(trusting, idp, own, reload, status):
    proxy = resolved(trusting(idp), idp)
    added = own(Provider()).up()
    added.behaviour = answer(status)
    reload(proxy, [added.entry(resolve="required")], [added.rule()])
    proxy.wait_retries(added.issuer, 7)
    assert added.issuer in proxy.unready().probe("/readyz?verbose").text
    added.behaviour = added.route
    assert bearer(proxy.ready(), added.token()).status == 200


def test_bad_file_leaves_the_old_one_in_force(trusting, idp, late_idp, trust_file, tmp_path):
    proxy = resolved(trusting(idp), idp)
    unreadable_ca = [late_idp.entry(subject_prefix="a:"),
                     idp.entry(subject_prefix="b:", ca_file=str(tmp_path))]
    for spoil, cause in [
        (lambda: replace_file(trust_file.path, '{\n"issuers": [,'), "line 2"),
        (lambda: trust_file.write([idp.entry()], [idp.rule(), idp.rule(ttl="soon")]), "rules[1].ttl"),
        (lambda: trust_file.write(unreadable_ca, []), "issuers[1].ca_file"),
        (trust_file.path.unlink, "No such file"),
    ]:
        spoil()
        proxy.send_signal(signal.SIGHUP)
        proxy.wait_log(cause, level="ERROR")
        assert exchanged_claims(proxy, idp.token())["sub"] == "alice"
        assert list(issuer_states(proxy)) == [idp.issuer]


@pytest.mark.parametrize("left", [0, 1])
def test_removed_issuer_is_cut_off_though_its_rules_remain(key_proxy, trust_file, idp, own, reload, left):
    other = own(Provider()).up()
    issuers = [other.entry(subject_prefix="a:"), idp.entry(subject_prefix="b:")]
    rules = [other.rule(), idp.rule()]
    proxy = resolved(key_proxy(TRUST_FILE=trust_file.write(issuers, rules)), idp, other)
    trust_file.write(issuers[:left], rules)
    proxy.wait_log("rules[1].issuer", level="ERROR")
    assert bearer(proxy, idp.token()).refusal == (401, "invalid_token")
    assert bearer(proxy, other.token()).status == (200 if left else 401)
    reload(proxy, issuers, rules)
    assert bearer(proxy, idp.token()).status == 200


def test_mistyped_issuer_cuts_nobody_off(trusting, idp, trust_file):
    proxy = resolved(trusting(idp), idp)
    trust_file.write([idp.entry(url=idp.issuer + "/")], [idp.rule()])
    proxy.wait_log("rules[0].issuer", level="ERROR")
    assert bearer(proxy, idp.token()).status == 200


class TestWaitingRequest:
    """A request that waits for keys is judged by the file in force when it wakes."""

    @staticmethod
    def send(proxy, token, own):
        return own(proxy.connect()).send(encode_request("POST", EXCHANGE_ROUTE, exchange_form(token), FORM))

    @pytest.mark.parametrize("change, cause", [("rules", "nothing is granted"), ("issuer", "not configured")])
    def test_revoked_caller_is_refused(self, trusting, idp, late_idp, own, reload, change, cause):
        proxy = resolved(trusting(idp), idp)
        idp.add_key()
        idp.on_keys = gate = Gate(idp.list_keys)
        connection = self.send(proxy, idp.token(), own)
        gate.wait_held()
        reload(proxy, [(idp if change == "rules" else late_idp).entry()], [])
        gate.open()
        assert cause in connection.receive().text

    def test_removing_an_awaited_issuer_frees_it(self, key_proxy, trust_file, idp, late_idp, own, reload):
        kept = idp.entry(subject_prefix="a:")
        path = trust_file.write([kept, late_idp.entry(subject_prefix="b:", resolve="required")], [idp.rule()])
        proxy = key_proxy(TRUST_FILE=path, RETRY_INITIAL="5m", RETRY_MAX="5m")
        proxy.wait_log(level="WARN", issuer=late_idp.issuer)
        proxy.wait_log(msg="dependency ready", issuer=idp.issuer)
        proxy.wait_log(msg="dependency ready", dependency="metadata")
        late_idp.behaviour = gate = Gate(late_idp.route)
        late_idp.up()
        connection = self.send(proxy, idp.token(), own)
        gate.wait_held()
        reload(proxy, [kept], [idp.rule()])
        assert connection.receive().status == 200
