"""The limits of a namespace and of the cluster, and what many policies cost."""

import random
import subprocess

import pytest

from harness.limits import MIB, RELEASE_BINARY, memory
from harness.services import CALLER, SERVICE, allow
from harness.support import require_program
from policy_cases import of_size
from policy_rig import typical

pytestmark = pytest.mark.slow
KIB = 1024


def test_a_crowded_namespace_keeps_its_oldest_and_delays_no_other(policies, platform):
    for i in range(3000):
        policies.put(f"crowd/p{i}", created=3000 - i)
    policies.put(created=5000)
    platform.start()
    assert (policies.count("in_force"), policies.count("over_namespace_limit")) == (101, 2900)
    policies.wait_reason("InForce")
    assert "reports" in [patch[1] for patch in policies.server.status_patches[:2]]
    policies.wait_reason("OverNamespaceLimit", "crowd/p0")
    assert [platform.ask(name=f"crowd/p{i}").status for i in (2899, 2900)] == [400, 200]
    policies.server.faults["patch"] = lambda call: call.reply(500)
    policies.delete("crowd/p2950")
    policies.wait_answer(200, "crowd/p2899")
    assert platform.ask(name="crowd/p2898").status == 400


def in_force(sizes):
    """Given the size of each policy by its age and name."""
    def oldest(keys, room):
        keys = sorted(keys)
        return [key for i, key in enumerate(keys) if sum(sizes[each] for each in keys[:i + 1]) <= room]
    namespaces = {name.partition("/")[0] + "/" for _, name in sizes}
    counted = [key for each in namespaces
               for key in oldest((key for key in sizes if key[1].startswith(each)), 256 * KIB)]
    return {name for _, name in oldest(counted, 8 * MIB - KIB)}


def test_what_is_in_force_does_not_depend_on_the_order_of_events(policies, platform):
    rng = random.Random(1)
    ages = {f"n{i}/p{j}": rng.randrange(50) for i in range(45) for j in range(6)}
    sizes = {}
    platform.start()
    for name in rng.sample(sorted(ages), len(ages)) + rng.choices(sorted(ages), k=60):
        if (ages[name], name) in sizes and rng.random() < 0.5:
            policies.delete(name)
            del sizes[ages[name], name]
        else:
            sizes[ages[name], name] = rng.randrange(30, 65) * KIB
            policies.put(name, of_size(sizes[ages[name], name]), ages[name])
    policies.settle()
    identity = platform.identity()
    for _ in ("from the watch", "from a list"):
        platform.issuer.wait_until(lambda: policies.count("loading") == 0, "those that came back")
        assert policies.count("over_cluster_limit") > 0 and policies.count("over_namespace_limit") > 0
        assert {name for name in ages if platform.ask(identity, name).status == 200} == in_force(sizes)
        platform.issuer.stop()
        platform.start()


def test_ten_thousand_policies_and_explain_fit_in_a_pod(release_build, policies, platform):
    for i in range(10001):
        policies.server.put(typical(i))
    issuer = platform.start().issuer
    assert (policies.count("in_force"), policies.count("over_cluster_limit")) == (10000, 1)
    guards = [platform.identity(f"team-{i}/any") for i in range(1000)]
    with issuer.connect() as connection:
        for i in range(10000):
            assert connection.request("GET", f"/services/team-{i // 10}/service-{i % 10}/view", None,
                                      {"Authorization": "Bearer " + guards[i // 10]}).status == 200
    policies.server.compact(lambda: policies.delete("team-0/service-0"))
    policies.wait_reason("InForce", "team-1/service-0")
    issuer.wait_until(lambda: policies.view("team-1000/service-0").text.count(CALLER), "the one that waited")

    command = [require_program("time"), "-f%M", RELEASE_BINARY, "explain", "--service", "team-7/service-7",
               "--caller", CALLER]
    explain = subprocess.run(command, capture_output=True, text=True, check=True,
                             env={key: str(value) for key, value in platform.settings.items() if value})
    peaks = memory(issuer), int(explain.stderr) * KIB
    print("peaks in MiB:", [each / MIB for each in peaks])
    assert sum(peaks) < 56 * MIB


@pytest.mark.parametrize("count, per_namespace, spec", [
    (3000, 3000, of_size(20 * KIB)),
    (22000, 22000, {"allow": [allow(CALLER, "?" * 200)]}),
    (4000, 10, {"allow": [{"anonymous": True, "requests": ["*"]}] * 100}),
], ids=["large", "invalid", "fine-grained"])
def test_no_kind_of_policy_exhausts_the_memory(release_build, policies, platform, count, per_namespace, spec):
    policies.put()
    for i in range(count):
        item = policies.put(f"crowd-{i // per_namespace}/p{i}", {}, created=1)
        item["spec"] = spec  # shared, to spare the test's own memory
    platform.start()
    assert platform.ask(name=SERVICE).status == 200
    print("peak in MiB:", memory(platform.issuer) / MIB)
    assert memory(platform.issuer) < 40 * MIB
