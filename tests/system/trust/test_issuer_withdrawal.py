"""An issuer that says that it has no keys takes the old ones away."""

import json
import signal

import pytest

from harness.gates import Gated, ask
from harness.support import replace_file
from harness.trust import bearer, resolved

NO_KEYS = [[], [{"kty": "oct", "k": "AAAA"}, {"kty": "RSA", "use": "enc"}]]


@pytest.mark.parametrize("keys", NO_KEYS, ids=["empty", "unusable"])
def test_keys_withdrawn_at_a_url_open_no_gate_until_they_return(key_proxy, idp, tmp_path, keys):
    proxy = resolved(Gated(key_proxy, tmp_path / "trust.json", idp).proxy, idp)
    token, published = idp.token(), idp.keys
    assert ask(proxy, token).status == 200
    idp.keys = keys
    assert bearer(proxy, idp.token({"kid": "unknown"})).status == 401  # which causes a fetch
    assert (ask(proxy, token).status, bearer(proxy, token).status, proxy.probe().status) == (401, 401, 200)
    idp.keys = published
    proxy.wait_until(lambda: ask(proxy, token).status == 200, "the keys to return")


@pytest.mark.parametrize("keys", NO_KEYS, ids=["empty", "unusable"])
def test_a_key_file_withdraws_keys_unless_it_is_blank_or_damaged(trusting, idp, tmp_path, keys):
    path = replace_file(tmp_path / "jwks.json", json.dumps({"keys": idp.keys}))
    proxy = resolved(trusting(idp, entry={"jwks_file": str(path)}), idp)

    def reloads():
        return len(proxy.logs(msg="file reloaded", file=str(path))
                   + [line for line in proxy.logs(file=str(path)) if "not reloaded" in line["msg"]])

    for text, status in [("", 200), ('{"keys": [', 200), (json.dumps({"keys": keys}), 401), ("", 401),
                         (json.dumps({"keys": idp.keys}), 200)]:
        before = reloads()
        replace_file(path, text)
        proxy.send_signal(signal.SIGHUP)
        proxy.wait_until(lambda: reloads() > before, "the file to be read")
        assert bearer(proxy, idp.token()).status == status
