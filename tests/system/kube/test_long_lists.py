"""Lists of many objects, seen through AccessPolicies."""

import time

import pytest

from harness.kube_collection import query_of
from harness.services import allow


@pytest.fixture
def server(platform):
    platform.settings["ACCESS_POLICIES"] = "true"
    platform.write()
    return platform.cluster.collection("accesspolicies")


def put(server, team, **metadata):
    server.put({"metadata": {"namespace": f"team-{team}", "name": "api", **metadata},
                "spec": {"allow": [allow("shop/web")]}})


def test_pages_outlast_an_expired_token_and_a_huge_object(server, platform):
    for team in range(7):
        put(server, team, annotations={"note": "x" * (3 << 20 if team == 3 else 1)})
    server.page_size = 2
    server.script["list"] += [lambda call: "go on",
                              lambda call: server.compact(lambda: server.delete("api", "team-0")) or "go on"]
    platform.start(settings={"RETRY_INITIAL": "20ms"})
    assert ["continue" in query_of(call) for call in server.lists] == [False, True, False, True, True]
    assert [team for team in range(7) if platform.ask(name=f"team-{team}/api").status != 200] == [0, 3]


@pytest.mark.slow
def test_probes_are_answered_while_one_long_page_is_read(server, platform, key_proxy):
    for team in range(10000):
        put(server, team)
    server.page_size = 10000
    issuer = key_proxy(**platform.settings)
    issuer.wait_until(lambda: server.lists, "the list")
    times = [time.monotonic()]
    while "[+]policies" not in issuer.probe("/readyz?verbose").text:
        times.append(time.monotonic())
        assert times[-1] - times[0] < 60
    times.append(time.monotonic())
    waits = [later - earlier for earlier, later in zip(times, times[1:])]
    print(f"{len(times)} probes in {sum(waits):.2f} s, the longest {sorted(waits)[-5:]}")
    assert sum(wait for wait in waits if wait > sum(waits) / 15) < sum(waits) / 2, "most of it held probes up"
