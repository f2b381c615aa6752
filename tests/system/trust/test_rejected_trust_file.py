"""A rejected trust file grants nothing and lifts nothing, but what it takes away is gone."""

import json
import signal

import pytest

from harness.api_server import CLUSTER_ISSUER, ApiServer
from harness.gates import Gated, ask
from harness.support import replace_file
from harness.trust import AUDIENCE, Provider, bearer, resolved

REJECTED = "file not reloaded; its last good contents stay in use"
TOOK_EFFECT = "trust file rejected, but its new deny and revoked entries took effect"
IN_CLUSTER = {"url": "in-cluster", "audiences": [AUDIENCE]}


def entry(sub, **more):
    return {"claims": {"sub": sub}, **more}


def anyone(issuer):
    return {"issuer": issuer, "claims": {"sub": "*"}, "scopes": ["read"]}


class Trusting(Gated):
    def reject(self, spoil=str, **sections):
        """Writes the good file with these changes, and returns the error that the proxy logs."""
        before = len(self.proxy.logs(msg=REJECTED))
        replace_file(self.path, spoil(json.dumps({**self.document, **sections})))
        self.proxy.send_signal(signal.SIGHUP)
        return self.proxy.wait_until(lambda: self.proxy.logs(msg=REJECTED)[before:], "the error")[-1]["error"]

    def admitted(self, *subjects):
        return [sub for sub in subjects if bearer(self.proxy, self.idp.token(sub=sub)).status == 200]


@pytest.fixture
def start(key_proxy, tmp_path, idp):
    def start_proxy(provider=idp, settings=None, **sections):
        trusting = Trusting(key_proxy, tmp_path / "trust.json", provider, settings,
                            **{"rules": [anyone(provider.issuer)], **sections})
        resolved(trusting.proxy, provider)
        return trusting
    return start_proxy


@pytest.fixture
def api(authority, tmp_path, own):
    return own(ApiServer(authority, tmp_path)).up()


def faults(idp):
    """For each, the changes to the file and words of its error."""
    test = {"claims": {"iss": idp.issuer, "sub": "carol"}, "expect": "refused"}
    heavy = {"claims": {"iss": idp.issuer, "sub": "carol", "groups": ["g"] * 1000}, "expect": {}}
    return {
        "stale test": ({"tests": [test]}, "tests[0] failed"),
        "too much work": ({"tests": [heavy] * 30, "deny": [{"claims": {"groups": ["x"] * 500}}]}, "work"),
        "unknown key": ({"gate": []}, "gate: unknown key"),
        "bad rule": ({"rules": [idp.rule(ttl="soon")]}, "rules[0].ttl"),
        "bad issuers": ({"issuers": {}}, "issuers: it must be a list"),
        "missing CA": ({"issuers": [idp.entry(ca_file="/nonexistent")]}, "issuers[0].ca_file"),
        "bad neighbours": ({"deny": [7, {}], "revoked": [{"claims": {}}]}, "deny[0], deny[1], revoked[0] |"),
        "repeated name": ({"revoked": [entry("other", name="leak")]}, "revoked[0] has it too"),
        "repeated key": ({"spoil": lambda text: text[:-1] + ', "revoked": [], "deny": []}'}, "is repeated"),
        "too many values": ({"tests": [0] * 100_000}, "JSON values"),
        "too many entries": ({"revoked": [entry(str(n)) for n in range(10_000)]}, "0 to 10000"),
        "too large": ({"description": "x" * 2**20}, "larger than the limit"),
    }


@pytest.mark.parametrize("fault", [
    "stale test", pytest.param("too much work", marks=pytest.mark.slow), "unknown key", "bad rule",
    "bad issuers", "missing CA", "bad neighbours", "repeated name", "repeated key", "too many values",
    "too many entries", "too large",
])
def test_entries_take_effect_whatever_else_is_wrong(start, idp, fault):
    trusting = start()
    proxy = trusting.proxy
    leaked, other = (bearer(proxy, idp.token()).token for _ in range(2))
    shown = [leaked, idp.token(sub="eve"), other, idp.token()]
    assert [ask(proxy, token).status for token in shown] == [200] * 4  # and so the gate remembers them

    changes, words = faults(idp)[fault]
    changes["deny"] = [*changes.get("deny", []), entry("eve", issuer=idp.issuer)]
    changes["revoked"] = [*changes.get("revoked", []),
                          {"name": "leak", "claims": {"jti": proxy.verify(leaked)["jti"]}}]
    assert words in trusting.reject(**changes)
    assert [ask(proxy, token).status for token in shown] == [401, 403, 200, 200]
    proxy.wait_log(msg="token refused", revoked="leak")
    assert proxy.wait_log(level="WARN", msg=TOOK_EFFECT)["entries"] >= 2


@pytest.mark.slow
def test_only_a_file_that_loads_lifts_an_entry(start):
    trusting = start(deny=[entry("a")], revoked=[entry("b")])
    trusting.reject(typo=1, deny=[entry("c")], revoked=[entry("b"), entry("d")])
    trusting.reject(typo=1, deny=[], revoked=[entry("d"), entry("e")])
    trusting.reject(lambda text: text[:-1], revoked=[entry("f")])
    assert trusting.admitted(*"abcdef") == ["f"]
    assert [line["entries"] for line in trusting.proxy.logs(msg=TOOK_EFFECT)] == [2, 1]
    trusting.change(deny=[entry("c")], revoked=[])
    assert trusting.admitted(*"abcdef") == list("abdef")
    trusting.reject(typo=1, revoked=[entry("e")])
    assert trusting.admitted(*"abcdef") == list("abdf")


def test_an_unsound_entry_is_named_and_never_used_in_part(start):
    trusting = start()
    error = trusting.reject(
        lambda text: text.replace('"twice"', '"sub"'),
        deny=[entry("a", issuer="https://new.test"), {"claims": {"sub": "b", "twice": "c"}}, entry("d")],
        revoked=[{"claim": {"sub": "e"}, "issued_before": "2999-01-01T00:00:00Z"},
                 entry("f", issued_before="2999-02-31T00:00:00Z")])
    assert error.startswith("not in force: deny[0], deny[1], revoked[0], revoked[1] |")
    assert trusting.admitted(*"abcdef") == list("abcef")


@pytest.mark.parametrize("before, after, admitted", [
    ("\ufeff", "\r\n", ["b"]), ("[", "]", ["a", "b"]), ('["deny", [{}], ', "]", ["a", "b"]),
])
def test_entries_are_taken_only_from_the_top_of_an_object(start, before, after, admitted):
    trusting = start()
    trusting.reject(lambda text: before + text + after, typo=1, deny=[entry("a")])
    assert trusting.admitted(*"ab") == admitted


def test_entries_of_rejected_files_are_bounded(start):
    trusting = start()
    trusting.reject(typo=1, deny=[entry("a", description="x" * 600_000)])
    error = trusting.reject(typo=1, deny=[entry("b", description="x" * 600_000), entry("c")])
    assert "deny[0] (no room until a file loads)" in error
    assert trusting.admitted(*"abc") == ["b"]


def test_a_token_file_is_renewed(start, tmp_path):
    path = tmp_path / "token"
    trusting = start(settings={"TOKEN_FILE": path, "TOKEN_SCOPES": "read"})
    leaked = path.read_text()
    trusting.reject(typo=1, revoked=[{"claims": {"jti": trusting.proxy.verify(leaked)["jti"]}}])
    trusting.proxy.wait_until(lambda: path.read_text() != leaked, "a new token")


def test_a_removed_issuer_is_cut_off_beside_a_missing_ca_file_and_stays_so(start, idp, own):
    other = own(Provider()).up()
    trusting = start(issuers=[idp.entry(subject_prefix="a:"), other.entry(subject_prefix="b:")],
                     rules=[anyone(idp.issuer), anyone(other.issuer)])
    assert bearer(resolved(trusting.proxy, other), other.token()).status == 200
    trusting.reject(issuers=[idp.entry(ca_file="/nonexistent")], rules=[])
    assert bearer(trusting.proxy, other.token()).status == 401
    trusting.reject(typo=1, deny=[entry("a")])
    assert bearer(trusting.proxy, other.token()).status == 401
    assert trusting.admitted(*"ab") == ["b"]


@pytest.mark.parametrize("name", ["in-cluster", CLUSTER_ISSUER])
def test_entries_take_effect_while_the_pods_token_is_missing(start, api, name):
    trusting = start(api, api.settings, issuers=[IN_CLUSTER], rules=[anyone("in-cluster")],
                     deny=[{"claims": {"iss": "in-cluster", "sub": "a"}}])
    (api.credentials / "token").unlink()
    trusting.reject(deny=[entry("b", issuer=name), {"claims": {"iss": name, "sub": "c"}}],
                    revoked=[{"claims": {"idp": name, "sub": "d"}}])
    assert trusting.admitted(*"abcde") == ["e"]


def test_in_cluster_is_understood_though_the_good_file_has_the_real_name(start, api, idp):
    idp.issuer = CLUSTER_ISSUER
    trusting = start(idp, api.settings, issuers=[idp.entry(jwks_url=idp.url + "/keys")])
    trusting.reject(typo=1, issuers=[IN_CLUSTER], deny=[entry("a", issuer="in-cluster")],
                    revoked=[{"claims": {"idp": "in-cluster", "sub": "b"}}])
    assert trusting.admitted(*"abc") == ["c"]


@pytest.mark.slow
@pytest.mark.parametrize("missing", ["token", "ca.crt"])
def test_a_load_is_tried_again_until_what_it_needs_is_there(start, api, missing):
    trusting = start(api, api.settings, issuers=[IN_CLUSTER], rules=[anyone("in-cluster")])
    path = api.credentials / missing
    contents = path.read_bytes()
    late = {"url": "late", "audiences": ["a"], "subject_prefix": "b:", "jwks_url": api.url,
            "ca_file": str(api.credentials / "late.crt")}
    if missing == "token":
        path.unlink()
        trusting.reject(rules=[], deny=[entry("a")])
    else:
        path = api.credentials / "late.crt"
        trusting.reject(issuers=[{**IN_CLUSTER, "subject_prefix": "a:"}, late], rules=[], deny=[entry("a")])
    assert trusting.admitted(*"ab") == ["b"]
    replace_file(path, contents)
    trusting.proxy.wait_until(lambda: not trusting.admitted("b"), "the whole file to load")
    assert len(trusting.proxy.logs(msg=TOOK_EFFECT)) == 1


def test_mistyped_deny_entries_do_not_crowd_out_a_revocation(start):
    trusting = start()
    trusting.reject(deny=[{"claim": {}}] * 10000, revoked=[entry("a")])
    assert trusting.admitted(*"ab") == ["b"]
