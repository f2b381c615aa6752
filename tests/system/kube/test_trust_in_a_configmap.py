"""TRUST_FILE=configmap:NAME follows the rules of a file, and decides nothing until it has been read."""

import signal

import pytest

from harness.limits import metric
from harness.services import SERVICE, subject_of
from harness.standin import Gate
from harness.trust import explain
from harness.wall_clock import HOUR, WallClock


def cause(issuer, text):
    issuer.wait_until(lambda: text in issuer.probe("/readyz?verbose").text, text)


def test_nothing_is_decided_until_it_is_read(trust, platform, tmp_path):
    trust.admit()
    gate = trust.server.faults["list"] = Gate(lambda call: call.reply(503))
    issuer = trust.start(ALLOW_ANONYMOUS="true", TOKEN_SCOPES="read", TOKEN_FILE=tmp_path / "kept")
    gate.wait_held()
    issuer.send_signal(signal.SIGHUP)
    for method, path in [("POST", "/v1/admin/keys"), ("POST", "/token"), ("POST", "/token/exchange"),
                         ("POST", "/introspect"), ("GET", "/auth/any"), ("GET", f"/services/{SERVICE}/view"),
                         ("POST", f"/services/{SERVICE}/certificate"),
                         ("GET", "/services/.well-known/jwks.json")]:
        reply = issuer.request(method, path)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1"), path
    assert "[-]policies" in issuer.probe("/readyz?verbose").text
    assert metric(issuer, "files_rejected") == 0 and issuer.probe("/statusz").json
    assert not (tmp_path / "kept").exists()
    del trust.server.faults["list"]
    gate.open()
    issuer.ready()
    assert platform.ask().status == 200 and (tmp_path / "kept").exists()


@pytest.mark.parametrize("data, message", [
    (None, "the ConfigMap auth/trust does not exist"),
    ({"other.json": "{}"}, "has no trust.json under data"),
    ({"trust.json": '{"isuers": []}'}, "isuers"),
])
def test_a_mistake_in_the_first_is_named_and_can_be_mended(trust, platform, launch, data, message):
    if data:
        trust.server.put({"metadata": {"name": "trust", "namespace": "auth"}, "data": data})
    issuer = trust.start(TOKEN_AUDIENCE=None)
    issuer.wait_log(message, level="ERROR", msg="file not loaded", file="configmap:trust")
    cause(issuer, message)
    assert metric(issuer, "files_rejected") == 1 and platform.ask().status == 503
    for command in (["check"], ["test", "--as-server"], ["explain"]):
        assert message in launch(*command, **issuer.settings).exits(2).stderr
    trust.admit()
    issuer.ready()
    assert metric(issuer, "files_rejected") == 0 and platform.ask().status == 200


def test_the_commands_read_it(trust, platform, launch):
    trust.put("\ufeff" + trust.text())
    settings = trust.start().ready().settings
    assert "[+]policies TRUST_FILE ok" in launch("check", **settings).exits(0).stdout
    assert "would accept" in launch("test", "--as-server", **settings).exits(0).stdout
    assert explain(platform.identity(), "--service", SERVICE, **settings)[0] == 0
    assert explain(platform.identity("shop/other"), "--service", SERVICE, **settings)[0] == 1
    trust.server.faults["list"] = lambda call: call.reply(403)
    assert "bind a Role with list and watch on it" in launch("check", **settings).exits(2).stderr


def test_a_rejected_change_grants_nothing_but_may_deny(trust, platform):
    trust.admit(["shop/web", "shop/cart"])
    issuer = trust.start().ready()
    trust.admit(["shop/web", "shop/cart", "shop/new"], rules="wrong",
                deny=[{"issuer": "in-cluster", "claims": {"sub": subject_of("shop/cart")}}])
    issuer.wait_log(level="ERROR", msg="file not reloaded; its last good contents stay in use")
    assert [platform.ask(f"shop/{name}").status == 200 for name in ("web", "cart", "new")] == [1, 0, 0]
    assert metric(issuer, "files_rejected") == 1 and issuer.probe().status == 200


def test_a_deleted_one_leaves_the_last_policy(trust, platform):
    trust.admit()
    issuer = trust.start().ready()
    trust.server.delete("trust", "auth")
    issuer.wait_log("the ConfigMap auth/trust does not exist", level="ERROR")
    assert (platform.ask().status, issuer.probe().status, metric(issuer, "files_rejected")) == (200, 200, 1)
    trust.admit("shop/next")
    trust.wait_admitted("shop/next")
    assert metric(issuer, "files_rejected") == 0


@pytest.mark.slow
def test_an_hour_without_the_api_server_fails_the_check_and_stops_tokens(trust, platform, tmp_path):
    trust.admit()
    clock = WallClock(tmp_path)
    issuer = trust.start(**clock.settings).ready()
    trust.server.faults["watch"] = lambda call: call.reply(503)
    trust.server.end_watches()
    issuer.wait_log("HTTP 503", dependency="TRUST_FILE")
    clock.jump(HOUR - 120)
    issuer.wait_log(msg="the clock jumped forwards")
    assert "[+]policies" in issuer.probe("/readyz?verbose").text
    view = issuer.request("GET", f"/services/{SERVICE}/view", None,
                          {"Authorization": "Bearer " + platform.identity(SERVICE)})
    assert HOUR - 120 <= int(view.headers["Age"]) < HOUR
    identity = platform.identity(exp=2 ** 32)
    assert platform.ask(identity).status == 200
    clock.jump(180)
    cause(issuer, "[-]policies")
    assert platform.ask(identity).status == 503
    del trust.server.faults["watch"]
    issuer.ready()
    assert platform.ask(identity).status == 200
