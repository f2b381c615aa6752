"""What the API server may do to a list or a watch, seen through the trust file's ConfigMap."""

import json
import time

import pytest

from harness.kube_collection import STREAM_HEAD, chunk, query_of, status
from harness.limits import memory
from harness.proxy import SANITIZER_OPTIONS
from harness.standin import answer, hang, hang_up, send_raw


def stream(*events, end=chunk(b"")):
    return send_raw(STREAM_HEAD + b"".join(chunk(json.dumps(each).encode()) for each in events) + end)


def error(code):
    return stream({"type": "ERROR", "object": status(code)})


def page(*items, token=""):
    return answer(200, {"items": items, "metadata": {"resourceVersion": "101", "continue": token}})


def then_silence(call):
    call.socket.sendall(STREAM_HEAD)
    hang(call)


@pytest.fixture
def server(trust):
    trust.admit()
    return trust.server


def follows_a_change(trust, issuer):
    issuer.wait_until(lambda: trust.server.watches, "a watch")
    trust.admit("shop/next")
    trust.wait_admitted("shop/next")


@pytest.mark.slow
def test_it_lists_the_latest_and_watches_from_there(trust, server):
    server.chunk_size = 3
    issuer = trust.start().ready()
    follows_a_change(trust, issuer)
    assert query_of(server.lists[0]) == {"fieldSelector": "metadata.name=trust", "limit": "500"}
    assert {"resourceVersion": "101", "fieldSelector": "metadata.name=trust",
            "allowWatchBookmarks": "true"}.items() <= query_of(server.watches[0]).items()
    server.bookmark()
    issuer.wait_until(lambda: query_of(server.watches[-1])["resourceVersion"] == "103", "the next watch")
    assert len(server.lists) == 1


@pytest.mark.parametrize("fault, lists", [
    (answer(410, status(410)), 2),
    (error(410), 2),
    (answer(504, status(504, "Timeout: Too large resource version: 101, current: 7")), 2),
    (error(504), 2),
    (error(500), 2),
    (answer(200, "<html>"), 2),
    (stream({"type": "NEW", "object": {}}), 2),
    (error(429), 1),
    (answer(429, status(429)), 1),
    (answer(500), 1),
    (hang_up, 1),
    (stream(), 1),
    (stream(end=chunk(b'{"type":"DELETED","object":{"metadata":{"name":"trust"}}')), 1),
    pytest.param(then_silence, 1, marks=pytest.mark.slow),
])
def test_a_watch_that_fails_is_resumed_or_starts_from_a_new_list(trust, server, fault, lists):
    server.script["watch"].append(fault)
    issuer = trust.start().ready()
    issuer.wait_log(msg="dependency failing", dependency="TRUST_FILE")
    follows_a_change(trust, issuer)
    assert len(server.lists) == lists and not issuer.logs(level="ERROR", file="configmap:trust")


@pytest.mark.slow
@pytest.mark.parametrize("fault, least_s", [(answer(429, headers={"Retry-After": 1}), 2), (error(410), 1),
                                            (stream(), 0.45)])
def test_a_failure_that_lasts_is_no_busy_loop(trust, server, fault, least_s):
    times = []
    server.faults["watch"] = lambda call: times.append(time.monotonic()) or fault(call)
    issuer = trust.start(RETRY_INITIAL="200ms", RETRY_MAX="5s").ready()
    issuer.wait_until(lambda: len(times) >= 3, "three watches")
    assert times[2] - times[0] >= least_s - 0.01


def test_a_list_counts_only_once_it_is_whole(trust, server, platform):
    issuer = trust.start().ready()
    other = {"metadata": {"name": "trust"}, "data": {"trust.json": trust.text("shop/never")}}
    cut = json.dumps({"items": [other], "metadata": {"resourceVersion": "7"}})[:-1]
    server.script["list"] += [page(other, token="a+b/c=&d"), answer(410, status(410)), answer(200, cut),
                              answer(200, {"kind": "Status"}), page(token="next"),
                              page(server.get("trust", "auth"))]
    server.compact()
    issuer.wait_until(lambda: len(server.lists) >= 8, "the lists")
    assert [query_of(call).get("continue") for call in server.lists[1:7]] == [
        None, "a+b/c=&d", None, None, None, "next"]
    assert not issuer.logs(file="configmap:trust")[1:] and platform.ask().status == 200


def test_a_change_that_no_watch_saw_comes_with_the_list(trust, server):
    issuer = trust.start().ready()
    server.compact(lambda: server.delete("trust", "auth"))
    issuer.wait_log("does not exist", level="ERROR")


def test_a_replaced_token_is_used(trust, server, platform):
    issuer = trust.start().ready()
    platform.cluster.renew_pod_token()
    server.end_watches()
    follows_a_change(trust, issuer)
    assert server.watches[-1].headers["Authorization"] == f"Bearer {platform.cluster.pod_token}"


@pytest.mark.slow
def test_a_huge_object_costs_little_memory_and_stops_nothing(trust, server):
    issuer = trust.start(ASAN_OPTIONS=SANITIZER_OPTIONS["ASAN_OPTIONS"] + ":quarantine_size_mb=0").ready()
    before = memory(issuer)
    trust.put(trust.text("shop/never"), annotations={"name": '"}]' * (12 << 20)})
    issuer.wait_log("the ConfigMap auth/trust cannot be read: it is over 4096 KiB")
    trust.put(trust.text("shop/next"), managedFields=[{"fieldsV1": {"f:" + "x" * (5 << 20): {}}}])
    trust.wait_admitted("shop/next")
    assert memory(issuer) - before < 24 << 20 and len(server.lists) == 1


def test_a_built_in_kind_that_is_not_found_points_to_the_address(trust, server):
    server.faults["list"] = answer(404, status(404))
    trust.start().wait_log("has no configmaps; check KUBERNETES_SERVICE_HOST", dependency="TRUST_FILE")
