"""Injection and AccessPolicies. A cluster has room for one such release, so these tests take turns."""

import contextlib
import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from access_policies.policy_cases import ACCEPTED, REFUSED
from harness.manual import blocks_of, follow_tutorial, printed
from harness.proxy import JWKS_ROUTE
from kube import (DELAY, IMAGE, NAMESPACES, PATIENCE, RELEASE, Namespace, api_server_stopped, containers,
                  eventually, force_flags, keys_of, ready_since, run, with_our_image)
from steady import replacing_the_pods
from teams import CALLS, FORWARD, GUARD, Load, Team, allow, pod, policy, refusal

pytestmark = [
    pytest.mark.xdist_group("access-policies"),
    pytest.mark.skipif("IN_CLUSTER" not in os.environ, reason="it would change all of a cluster of yours"),
]

TUTORIAL = "tutorial-kubernetes.md"
VALUES = {"image": IMAGE, "accessPolicies": {"enabled": True}}
RESOURCE = "accesspolicies.token-issuer.internal"
BUDGET = 8
OUTAGE = min(120, DELAY)


@pytest.fixture(scope="module")
def auth():
    with contextlib.closing(Namespace(f"e2e-issuer-{os.getpid()}")) as namespace:
        yield namespace
        namespace.helm("uninstall", RELEASE, "--ignore-not-found")
        run("kubectl", "delete", "customresourcedefinition", RESOURCE, "--ignore-not-found")


@pytest.fixture
def issuer(request, auth, cluster_to_itself):
    """Installed by the first test that needs it."""
    if not auth.helm("list", "--short").strip():
        auth.release("install", VALUES, "--wait")
    request.node.stash.setdefault(NAMESPACES, []).append(auth)
    return auth


@pytest.fixture
def finance(issuer, new_namespace, checkout):
    return Team(new_namespace(), checkout)


@pytest.fixture
def shop(issuer, new_namespace, checkout):
    return Team(new_namespace(), checkout)


@pytest.fixture
def load(finance, shop):
    """load -> shop's web -> forward -> guard -> finance's reports"""
    finance.apply(policy(allow=allow(f"{shop.name}/web", requests=["GET /reports/*", "POST /reports/*"])))
    with ThreadPoolExecutor() as pool:
        for started in pool.submit(finance.serve), pool.submit(shop.call, finance):
            started.result()
    return Load.through_web(shop)


def wait_in_force(team, name="reports"):
    def in_force():
        found = json.loads(team.kubectl("get", RESOURCE, name, "--output=json"))
        return any((each["type"], each["status"], each["observedGeneration"])
                   == ("Ready", "True", found["metadata"]["generation"])
                   for each in found.get("status", {}).get("conditions", []))
    eventually(in_force, "the policy's status")


def test_the_tutorial_is_short_and_works_on_an_empty_cluster(cluster_to_itself, checkout, tmp_path):
    steps = "".join(block.text for block in blocks_of(TUTORIAL)
                    if block.language == "sh" and block.heading[0].isdigit())
    document = re.compile(r"(?<=<<'END'\n)(.*?)END\n", re.S)
    lines = "".join(document.findall(steps)).splitlines()
    commands = re.split(r"\n|;|&&|\|", document.sub("", steps).replace("\\\n", "").strip())
    print(f"{len(commands)} commands and {len(lines)} lines of YAML")
    assert len(commands) <= 5 and 0 < len(lines) <= 25
    values = yaml.safe_load((checkout / "examples/web-server/values.yaml").read_text())
    assert values.keys() == {"podAnnotations", "env"}

    assert RESOURCE not in run("kubectl", "get", "customresourcedefinitions")
    print(*follow_tutorial(TUTORIAL, checkout, tmp_path, 2 * PATIENCE, with_our_image)[5:-1], sep="")


def test_a_team_audits_and_then_enforces_and_on_call_sees_why(issuer, finance, shop, checkout):
    direct = f"http://reports.{finance.name}.svc:8080/reports/today"

    def follow(heading, index=0):
        commands = printed("services.md", heading, "sh")[index]
        for name, here in ("auth", issuer), ("finance", finance), ("shop", shop):
            commands = re.sub(rf"\b{name}\b", here.name, commands)
        return subprocess.run(["bash", "-c", commands], capture_output=True, text=True).stdout

    finance.apply(policy(mode="audit", allow=[]))
    finance.serve()
    shop.call(finance)
    assert [shop.status(url) for url in (FORWARD + "/reports/today", direct)] == ["200", "200"]
    assert any(f"system:serviceaccount:{shop.name}:web" in line and "/reports/today" in line
               for line in finance.guard_log())

    finance.apply(policy(allow=allow(f"{shop.name}/web", "billing/*")))
    wait_in_force(finance)
    eventually(lambda: shop.status(direct) == "401", "the policy to be enforced")
    assert [shop.status(FORWARD + path) for path in ("/reports/today", "/salaries")] == ["200", "403"]

    table = follow("Why was a request refused?", 0)
    (row,) = [line for line in table.splitlines() if line.startswith(finance.name)]
    assert all(word in row for word in ("enforce", f"{shop.name}/web", "billing/*", "GET /reports/*", "True"))
    explanation = follow("Why was a request refused?", 1)
    print(table + explanation)
    assert "the guard answers 403" in explanation and "only to: GET /reports/*" in explanation

    # The other team can neither touch the policy, nor replace it with one of the same name.
    everyone = policy(allow=[{"anonymous": True, "requests": ["*"]}])
    for command in (["apply", "--filename=-"], ["delete", RESOURCE, "reports"],
                    ["create", "--filename=-"], ["get", RESOURCE]):
        assert "forbidden" in refusal(finance.namespace, f"--as={shop.user}", *command, stdin=everyone)
    shop.apply(everyone)
    shop.serve()
    eventually(lambda: shop.status("http://reports:8080/salaries") == "200", "the team's own service")
    assert [shop.status(url) for url in (direct, FORWARD + "/salaries")] == ["401", "403"]
    foreign = json.dumps(pod("foreign", {GUARD: f"{finance.name}/reports:8080"}))
    assert GUARD in refusal(shop.namespace, f"--as={shop.user}", "create", "--filename=-", stdin=foreign)

    assert "forbidden" in refusal(finance.namespace, f"--as={finance.user}", "patch", RESOURCE, "reports",
                                  "--subresource=status", "--type=merge", '--patch={"status":null}')


def test_a_policy_and_a_revocation_reach_the_guard_in_time(issuer, finance, shop, load):
    def seconds_to_apply(requests, status):
        start = time.time()
        finance.apply(policy(allow=allow(f"{shop.name}/web", requests=requests)))
        return load.seconds_until(status, start)
    seconds = [seconds_to_apply(["GET /other"], "403"), seconds_to_apply(["GET /reports/*"], "200")]

    # With no volume to sync, the kubelet's period plays no part.
    pods = issuer.pods()
    for each in pods:
        assert [volume for volume in each["spec"]["volumes"] if "configMap" in volume] == []
    (name,) = [each["value"].removeprefix("configmap:") for each in pods[0]["spec"]["containers"][0]["env"]
               if each["name"] == "TRUST_FILE"]
    caller = f"system:serviceaccount:{shop.name}:web"
    watch = subprocess.Popen(["kubectl", "--namespace", issuer.name, "get", "configmap", name, "--watch",
                              "--output=yaml"], stdout=subprocess.PIPE, text=True)
    with ThreadPoolExecutor() as pool, watch:
        try:
            watch.stdout.readline()
            changed = pool.submit(lambda: next(time.time() for line in watch.stdout if caller in line))
            issuer.release("upgrade", {**VALUES, "callers": {"revoked": [{"claims": {"sub": caller}}]}})
            start = changed.result(PATIENCE)
        finally:
            watch.kill()
    seconds.append(load.seconds_until("401|403", start))
    print("a narrower policy took {:.1f} s, a wider one {:.1f} s and a revocation {:.1f} s".format(*seconds))
    assert max(seconds) < BUDGET
    assert [each["metadata"]["uid"] for each in issuer.pods()] == [each["metadata"]["uid"] for each in pods]


def test_a_job_completes_and_both_address_families_are_guarded(finance, shop):
    finance.apply(policy(allow=allow(f"{shop.name}/default")))
    finance.serve()
    service = json.loads(finance.kubectl("get", "service/reports", "--output=json"))
    ipv4, ipv6 = service["spec"]["clusterIPs"]
    host = f"reports.{finance.name}.svc"
    script = f"curl -fsS {FORWARD}/reports/today\n" + "".join(
        f"curl -sS --cacert /run/token-issuer-ca/ca.crt --resolve {host}:8080:{address} {header} "
        f"-o /dev/null -w '%{{http_code}} ' https://{host}:8080/reports/today\n"
        for address in (ipv4, f"[{ipv6}]")
        for header in ("", f"-H @/run/token-issuer/{finance.name}.reports.header"))
    template = pod("job", {CALLS: f"9001:{finance.name}/reports:8080, {finance.name}/reports"},
                   ["sh", "-ec", script], restartPolicy="Never")
    shop.apply(json.dumps({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {
        "backoffLimit": 0, "template": {part: template[part] for part in ("metadata", "spec")}}}))
    shop.kubectl("wait", "job/job", "--for=condition=Complete", "--timeout=60s")
    assert shop.kubectl("logs", "job/job") == (f"Hello, system:serviceaccount:{shop.name}:default.\n"
                                               "401 200 401 200 ")


def test_an_application_on_all_addresses_fails_closed(finance):
    finance.apply(policy(allow=[]))
    finance.install("reports", {GUARD: "reports:8080"})
    eventually(lambda: any(finance.namespace.restarts("app=reports")), "the application to fail")
    (found,) = finance.namespace.pods("app=reports")
    assert not ready_since(found)
    assert [each["name"] for each in containers(found) if each["restartCount"]] == ["server"]
    eventually(lambda: "Address already in use" in finance.kubectl("logs", "deployment/reports"), "the cause")
    finance.namespace.start_caller()
    reply = finance.namespace.curl(f"http://{found['status']['podIP']}:8080/")
    assert json.loads(reply)["error"] == "invalid_token"


def test_a_pod_with_a_mistake_is_refused_with_the_fix(finance):
    for annotations, fix in [
        ({GUARD: "reports"}, "reports:8080"),
        ({"token-issuer.internal/gaurd": "reports:8080"}, GUARD),
        ({"Token-Issuer.internal/Guard": "reports"}, "reports:8080"),
        ({GUARD: "reports:8080", CALLS: "8080:shop/web:8080"}, "8080"),
    ]:
        manifest = json.dumps(pod("a", annotations))
        message = refusal(finance.namespace, "create", "--filename=-", stdin=manifest)
        print(message, end="")
        assert fix in message.partition("denied the request:")[2]
    assert finance.namespace.pods("app=a") == []


def test_the_api_server_accepts_and_refuses_the_policies_that_the_issuer_does(finance):
    create = "create", "--dry-run=server", "--filename=-"
    finance.kubectl(*create, stdin="".join(policy(name, **spec) for name, spec in ACCEPTED))
    wrong = "".join(policy(name, **spec) for name, spec in REFUSED)
    errors = refusal(finance.namespace, *create, "--validate=false", stdin=wrong)
    assert [name for name, _ in REFUSED if f'"{name}" is invalid' not in errors] == []
    assert "unknown field" in refusal(finance.namespace, *create, stdin=policy(alow=[]))
    print(f"{len(ACCEPTED)} accepted and {len(REFUSED)} refused")


def test_no_request_fails_through_rollouts_and_a_reinstall(issuer, finance, shop, load):
    def kept():
        keys = keys_of(issuer.probe(JWKS_ROUTE))
        return issuer.ca(), keys, finance.kubectl("get", RESOURCE, "--output=jsonpath={..uid}")
    before = kept()
    on_kept_connections = Load.on_kept_connections(shop, finance)

    shop.roll_out("web")
    load.assert_none_failed("a rollout of the caller")
    finance.roll_out("reports")
    load.assert_none_failed("a rollout of the service")
    with replacing_the_pods(issuer):
        issuer.release("upgrade", {**VALUES, "logLevel": "info"}, "--wait")
    load.assert_none_failed("a rollout of the issuer")
    issuer.release("upgrade", {**VALUES, "logLevel": "info"}, "--wait", *force_flags())
    # That emptied the webhook's caBundle, which these new pods need.
    finance.roll_out("reports")
    load.assert_none_failed("a forced upgrade")

    with replacing_the_pods(issuer):
        issuer.kubectl("scale", f"deployment/{RELEASE}", "--replicas=0")
    back = time.time() + OUTAGE
    shop.namespace.start_caller()
    annotated = json.dumps(pod("annotated", {GUARD: "reports:8080"}))
    assert "failed calling webhook" in refusal(finance.namespace, "create", "--filename=-", stdin=annotated)
    issuer.helm("uninstall", RELEASE)
    time.sleep(max(0, back - time.time()))
    load.assert_none_failed(f"{OUTAGE} s without the issuer")

    issuer.release("install", VALUES, "--wait")
    assert kept() == before
    finance.roll_out("reports")
    load.assert_none_failed("a reinstall")
    on_kept_connections.assert_none_failed("all of that, on kept connections")
    assert shop.namespace.restarts("app=web") == [0, 0]


def test_no_request_fails_without_the_api_server(turn_to_stop_the_api_server, cluster_to_itself, issuer,
                                                 finance, shop, load):
    cluster_to_itself()
    with api_server_stopped():
        time.sleep(OUTAGE)
    load.assert_none_failed(f"{OUTAGE} s without the API server")

    start = time.time()
    finance.apply(policy(allow=allow(f"{shop.name}/web", requests=["GET /other"])))
    print(f"the next change of policy took {load.seconds_until('403', start):.1f} s")
    assert issuer.restarts() == finance.namespace.restarts("app=reports") == [0, 0]
