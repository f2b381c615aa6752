"""Transit's readiness follows its signatures, whatever reading the key and the policy may say."""

import base64

import pytest

from harness.nvcf import DENIED
from harness.standin import answer, hang
from harness.support import replace_file
from harness.vault_setup import batch_of


def reverse_signature(data):
    text = data["batch_results"][0]["signature"]
    data["batch_results"][0]["signature"] = text[:12] + text[12:-1][::-1] + text[-1]


FAULTS = {
    "400": answer(400, {"errors": ["unknown role"]}),
    "403": answer(403, DENIED),
    "404": answer(404, {"errors": []}),
    "500": answer(500),
    "hang": hang,
    "garbled": answer(200, "<html>"),
    "refused item": answer(200, {"data": {"batch_results": [{"error": "no"}]}}),
    "bad signature": None,
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_passing_check_does_not_erase_failing_mints(transit_proxy, transit, relay, fault):
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, SIGNER_GRACE="1s").ready()
    assert not relay.calls_to("/sign/")
    relay.faults["/sign/"] = FAULTS[fault] or relay.editing(reverse_signature)
    assert proxy.mint().status in (502, 503)
    proxy.wait_log(msg="trial mint failed")
    proxy.unready()
    relay.faults.clear()
    assert len(proxy.ready().logs(msg="trial mint discarded")) == 1
    [trial] = batch_of(relay.calls_to("/sign/")[-1])
    assert b"." not in base64.b64decode(trial["input"]), "its signature could make a JWT"
    assert not proxy.logs(decision="issued")


def test_token_that_may_not_ask_is_ready_only_if_it_may_sign(transit_proxy, transit, relay, tmp_path):
    transit.set_policy(sign="deny")
    token_file = replace_file(tmp_path / "sink", transit.new_token(no_default_policy=True))
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, VAULT_TOKEN_FILE=token_file)
    proxy.wait_log("policy does not allow", dependency="signer")
    assert proxy.probe().status == 503
    transit.set_policy()
    proxy.ready()
    calls = len(relay.calls_to("/sign/"))
    for _ in range(3):  # each brings a check forward
        proxy.published_keys()
    assert len(relay.calls_to("/sign/")) == calls


def test_check_passes_behind_a_gateway_that_bars_only_sys(transit_proxy, transit, relay):
    relay.faults["/sys/"] = answer(403, "<h1>Forbidden</h1>")
    assert "unproven" in transit_proxy(transit, "check", VAULT_ADDR=relay.url).exits(0).stdout
