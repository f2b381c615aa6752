"""Who can read a token file, what a crash leaves, and readiness over a token that has been taken away."""

import json
import os
import stat

import pytest

from harness.crypto import new_key, pem
from harness.sidecar import claims_of
from harness.standin import Gate
from harness.support import replace_file


@pytest.fixture
def path(tmp_path):
    (tmp_path / "tokens").mkdir()
    return tmp_path / "tokens/token"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def listing(*paths):
    return json.dumps([{"path": str(each)} for each in paths])


def files_check_fails(proxy):
    proxy.wait_until(lambda: "[-]files failed" in proxy.probe("/readyz?verbose").text, "the check to fail")


@pytest.mark.parametrize("setting", ["TOKEN_FILE", "TOKEN_FILES"])
def test_only_the_owner_reads_it(key_proxy, path, setting):
    key_proxy("--once", **{setting: path if setting == "TOKEN_FILE" else listing(path)}).exits(0)
    assert mode_of(path) == 0o600


def test_file_of_an_earlier_run_is_closed_before_there_is_a_new_token(key_proxy, metadata, path, tmp_path):
    other = replace_file(tmp_path / "other", "not ours")
    for each in other, replace_file(path, "old"):
        each.chmod(0o644)
    path.with_name("soft").symlink_to(other)
    os.link(other, path.with_name("hard"))
    metadata.down()
    proxy = key_proxy(TOKEN_FILES=listing(path.with_name("soft"), path.with_name("hard"), path))
    proxy.wait_retries(str(path))
    assert (path.read_text(), mode_of(path), mode_of(other)) == ("old", 0o600, 0o644)


@pytest.mark.parametrize("signer_works", [True, False])
def test_drafts_of_a_killed_process_are_removed(key_proxy, metadata, path, signer_works):
    others = {".draft-notes", ".draft-0123456789abcdef0", "draft-0123456789abcdef"}
    for name in ".draft-0123456789abcdef", ".draft-00000000000000ff", *others:
        path.with_name(name).write_text("a token")
    if signer_works:
        key_proxy("--once", TOKEN_FILE=path).exits(0)
    else:
        metadata.down()
        key_proxy(TOKEN_FILE=path).wait_retries(str(path))
    assert set(os.listdir(path.parent)) - {path.name} == others


def test_write_survives_another_process_that_removes_its_draft(key_proxy, path):
    def remove_some(proxy):
        removed = 0
        while proxy.running and removed < 4:
            for draft in path.parent.glob(".draft-*"):
                draft.unlink(missing_ok=True)
                removed += 1
    paths = [path.with_name(str(n)) for n in range(32)]
    proxy = key_proxy("--once", TOKEN_FILES=listing(*paths))
    remove_some(proxy)
    assert not proxy.exits(0).logs(level="ERROR")


def revoke(trust_file, *entries):
    replace_file(trust_file.path, json.dumps({**json.loads(trust_file.path.read_text()), "revoked": entries}))


def test_revoked_token_that_cannot_be_replaced_is_not_ready(trusting, idp, trust_file, path):
    proxy = trusting(idp, TOKEN_FILE=path, TOKEN_SCOPES="own").ready()
    revoke(trust_file, {"claims": {"sub": claims_of(path.read_text())["sub"]}})
    files_check_fails(proxy)
    assert "revoked" in proxy.wait_retries(str(path))[0]["error"]
    revoke(trust_file)
    proxy.ready()


def test_revocation_that_reaches_into_the_future_causes_no_busy_loop(trusting, idp, trust_file, path):
    proxy = trusting(idp, TOKEN_FILE=path, TOKEN_SCOPES="own").ready()
    old = path.read_text()
    revoke(trust_file, {"claims": {"sub": claims_of(old)["sub"]}, "issued_before": "2999-01-01T00:00:00Z"})
    proxy.wait_retries(str(path), 3)
    assert path.read_text() == old and proxy.probe().status == 503


def test_revoked_token_is_not_ready_until_replaced(transit_proxy, transit, relay, idp, trust_file, path):
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, TOKEN_FILE=path, TOKEN_SCOPES="own",
                          TRUST_FILE=trust_file.write([idp.entry()], [idp.rule()])).ready()
    old = path.read_text()
    relay.faults["/sign/"] = gate = Gate(relay.forward)
    revoke(trust_file, {"claims": {"jti": claims_of(old)["jti"]}})
    gate.wait_held()
    assert "[-]files failed" in proxy.probe("/readyz?verbose").text
    gate.open()
    assert proxy.ready() and path.read_text() != old


def test_revocation_of_another_token_leaves_it_ready(trusting, idp, trust_file, path):
    proxy = trusting(idp, TOKEN_FILE=path, TOKEN_SCOPES="own").ready()
    revoke(trust_file, {"claims": {"jti": "another"}})
    proxy.wait_log("file reloaded")
    assert not proxy.ready().stop().logs(msg="not ready")


def test_token_of_a_withdrawn_key_is_not_ready(key_proxy, key_file, path):
    proxy = key_proxy(TOKEN_FILE=path).ready()
    replace_file(key_file, pem(new_key()))
    proxy.wait_log("has been withdrawn", msg="not ready")
    assert proxy.ready().verify(path.read_text())
