"""ACCESS_POLICIES: what a resource grants, what its status says, and what explain makes of it."""

import json

import pytest

from harness.wall_clock import WallClock
from harness.services import CALLER, SERVICE, allow, service
from harness.trust import exchange
from policy_rig import resource

HOUR = 3600


def refuse(status):
    return lambda call: call.reply(status)


def test_a_policy_is_followed_from_its_creation_to_its_deletion(policies, platform):
    platform.start(settings={"TOKEN_AUDIENCE": None})
    assert platform.ask().status == 400
    policies.put(spec={"allow": [allow([CALLER, "billing/*"], "GET /a", "/b"),
                                 {"anonymous": True, "requests": ["/c"]}]})
    policies.wait_reason("InForce")
    assert policies.status() == {
        "observedGeneration": 1, "callers": "shop/web,billing/*,(anyone)",
        "requests": "shop/web,billing/*: GET /a, /b; (anyone): /c",
        "conditions": [{"type": "Ready", "status": "True", "reason": "InForce", "message": "it is in force",
                        "observedGeneration": 1}]}
    assert platform.ask().status == 200 and CALLER in policies.view(guard="finance/any").text
    assert policies.view(guard="finance-2/reports").status == policies.view(guard=CALLER).status == 403

    policies.put(spec={"allow": [allow("shop/other")]})
    policies.wait_answer(400)
    assert CALLER not in policies.view().text
    platform.issuer.wait_until(lambda: policies.status()["observedGeneration"] == 2, "the status")
    policies.delete()
    policies.wait_answer(400, caller="shop/other")
    assert policies.view().status != 200
    assert len(policies.server.status_patches) == 2


@pytest.mark.slow
def test_the_trust_file_wins_for_as_long_as_it_has_the_service(policies, platform):
    policies.put()
    platform.start(service(allow("shop/other")))
    assert policies.wait_reason("Overridden")["status"] == "False"
    assert (platform.ask().status, platform.ask("shop/other").status) == (400, 200)
    assert (policies.count("overridden"), policies.count("in_force")) == (1, 0)
    platform.change(services=None)
    policies.wait_reason("InForce")
    assert (platform.ask().status, platform.ask("shop/other").status) == (200, 400)


@pytest.mark.parametrize("changes, cause", [
    ({"spec": {"mode": "audit", "allow": [allow(CALLER, "/café" + "é" * 200)]}}, "spec.allow[0].requests"),
    ({"annotations": {"a": "x" * 1500000}}, "it is over 1024 KiB")])
def test_a_policy_that_cannot_be_used_takes_its_grants_from_its_guards(policies, platform, changes, cause):
    policies.put()
    policies.put("finance/other")
    platform.start()
    policies.wait_reason("InForce")
    assert CALLER in policies.view().text
    policies.put(**changes)
    assert cause in policies.wait_reason("Invalid")["message"]
    view = policies.view()
    assert view.status == 200 and '"mode":"enforce","allow":[]' in view.text
    assert (platform.ask().status, platform.ask(name="finance/other").status) == (400, 200)
    policies.settle("zz/last")
    policies.wait_reason("InForce", "zz/last")
    assert sum(patch[1] == "reports" for patch in policies.server.status_patches) == 2
    policies.put()
    policies.wait_reason("InForce")


def test_a_new_list_drops_what_was_deleted_unseen_and_writes_no_status_again(policies, platform):
    policies.put()
    policies.put("finance/other")
    platform.start()
    policies.wait_reason("InForce")
    policies.wait_reason("InForce", "finance/other")
    policies.server.compact(policies.delete)
    policies.wait_answer(400)
    assert platform.ask(name="finance/other").status == 200
    platform.issuer.stop()
    platform.start()
    policies.settle()
    policies.wait_reason("InForce", "marker/marker")
    assert len(policies.server.patches) == 3


def test_a_status_that_another_replica_writes_over_starts_no_fight(policies, platform):
    policies.put()
    platform.start()
    policies.wait_reason("InForce")
    policies.server.put({**resource(), "status": {"callers": "others"}})
    policies.settle()
    policies.wait_reason("InForce", "marker/marker")
    assert policies.status() == {"callers": "others"}


def test_tokens_do_not_depend_on_the_status(policies, platform):
    policies.server.faults["patch"] = refuse(403)
    policies.put()
    platform.start().issuer.wait_log(msg="policy status not written", service=SERVICE)
    policies.settle()
    assert platform.ask().status == platform.issuer.probe().status == 200


def test_service_tokens_and_views_wait_for_the_first_whole_list(policies, platform, key_proxy):
    policies.put()
    policies.put("zz/last")
    policies.server.page_size = 1
    policies.server.faults["list"] = lambda call: call.reply(503) if "continue" in call.target else "go on"
    platform.write(rules=[{"name": "all", "issuer": "in-cluster",
                           "claims": {"sub": "*"}, "scopes": ["read"]}])
    issuer = platform.issuer = key_proxy(**platform.settings)
    issuer.wait_retries("accesspolicies")
    issuer.wait_until(lambda: exchange(issuer, platform.identity()).status == 200, "a rule's token")
    assert "[-]policies" in issuer.probe("/readyz?verbose").text
    assert platform.ask().status == policies.view().status == 503
    del policies.server.faults["list"]
    policies.wait_answer(200)


@pytest.mark.slow
def test_after_an_hour_unconfirmed_no_service_token_is_issued(policies, platform, tmp_path):
    clock = WallClock(tmp_path)
    policies.put()
    issuer = platform.start(settings=clock.settings).issuer
    policies.server.faults["watch"] = refuse(503)
    policies.server.end_watches()
    issuer.wait_log("HTTP 503", dependency="accesspolicies")
    identity = platform.identity(exp=2 ** 32)
    clock.jump(HOUR - 120)
    issuer.wait_log(msg="the clock jumped forwards")
    assert platform.ask(identity).status == 200
    assert HOUR - 120 <= int(policies.view().headers["Age"]) < HOUR
    unknown = policies.view("finance/absent")
    assert unknown.status == 404 and int(unknown.headers["Age"]) >= HOUR - 120
    clock.jump(180)
    policies.wait_answer(503, caller=identity)
    del policies.server.faults["watch"]
    policies.wait_answer(200, caller=identity)


def test_it_needs_the_clusters_own_issuer(policies, platform, key_proxy):
    platform.write(issuers=[platform.idp.entry()])
    proxy = key_proxy(**platform.settings)
    proxy.exits(2)
    assert "lists no issuer in-cluster" in proxy.stderr


@pytest.mark.parametrize("name, request_line, code, said", [
    (SERVICE, "GET /a", 0, "the AccessPolicy finance/reports: it is in force"),
    (SERVICE, "POST /a", 1, "403"),
    ("finance/absent", "GET /a", 1, "there is no AccessPolicy finance/absent"),
    ("finance/broken", "GET /a", 1, "it admits nobody until this is mended: spec.mode"),
    ("finance/pinned", "GET /a", 1, "trust file has a service of this name"),
    ("crowd/a", "GET /a", 1, "a namespace may have 100 policies")])
def test_explain_answers_from_the_cluster(policies, platform, launch, name, request_line, code, said):
    policies.put(spec={"allow": [allow(CALLER, "GET /a")]})
    policies.put("finance/broken", {"mode": "off"})
    policies.put("finance/pinned")
    policies.put("crowd/a", created=1)
    for i in range(100):
        policies.put(f"crowd/b{i}")
    document = {**platform.document, "services": [service(name="finance/pinned")]}
    platform.cluster.collection("configmaps").put(
        {"metadata": {"namespace": "auth", "name": "trust"}, "data": {"trust.json": json.dumps(document)}})
    command = launch("explain", "--service", name, "--caller", CALLER, "--request", request_line,
                     **{**platform.settings, "TRUST_FILE": "configmap:trust"})
    command.exits(code)
    assert said in command.stdout and not policies.server.patches and not policies.server.watches


def test_explain_does_not_guess(policies, platform, launch):
    platform.write()
    policies.server.faults["list"] = refuse(403)
    command = launch("explain", "--service", SERVICE, "--caller", CALLER, **platform.settings)
    command.exits(2)
    assert "cannot tell without the cluster's AccessPolicies" in command.stdout
