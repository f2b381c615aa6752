"""Applications with no key and no token code: the example chart, the manual's plain pod, and a Job."""

import json
import re
import time

import pytest
import yaml

from harness.manual import printed
from harness.support import ROOT
from kube import IMAGE, PROXIES, RELEASE, TOOLS, containers, eventually
from steady import replacing_the_pods

# Long enough for the issuer to start again on a busy machine.
LIFETIME = 40
EXAMPLE = ROOT / "charts/sidecar-example"
# The default of 10 s suits tokens that last for minutes.
QUICK_RETRY = {"name": "RETRY_MAX", "value": "1s"}


def pod_of_the_manual(namespace):
    (text,) = printed("kubernetes.md", "The same pod without Helm")
    text = re.sub(r"registry\.example/\S+", "{repository}:{tag}".format(**IMAGE), text)
    text = re.sub(r"docker\.io/\S+", TOOLS, text).replace(".auth.svc", f".{namespace.name}.svc")
    pod = yaml.safe_load(text)
    pod["spec"]["initContainers"][0]["env"].append(QUICK_RETRY)
    return pod


def job_like(deployment):
    metadata, spec = (deployment["spec"]["template"][part] for part in ("metadata", "spec"))
    spec["containers"][0]["command"] = ["curl", "-fsS", "-H", "@$(HEADER_FILE)", "http://reports:8080/job"]
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {
        "backoffLimit": 0,
        "template": {"metadata": {**metadata, "labels": {"app": "job"}},
                     "spec": {**spec, "restartPolicy": "Never"}},
    }}


def sleep_until(moment):
    time.sleep(max(0, moment - time.time()))


@pytest.mark.long
def test_curl_never_fails_though_the_issuer_is_late_and_then_killed(namespace):
    issuer = f"http://token-issuer.{namespace.name}.svc:8080"
    applications = "app in (example, shop, job)"

    def requests(path=None):
        entries = map(json.loads, namespace.kubectl("logs", "reports").splitlines())
        return [entry for entry in entries if path in (None, entry["path"])]

    # The applications need the CA, so the issuer has been installed once before.
    rule = {"claims": {"sub": f"system:serviceaccount:{namespace.name}:*"}, "scopes": ["read"],
            "ttl": f"{LIFETIME}s"}
    values = {"image": IMAGE, "fullnameOverride": "token-issuer", "replicaCount": 1,
              "shutdownDelaySeconds": 0, "token": {"audiences": ["reports"]}, "callers": {"rules": [rule]}}
    namespace.release("install", values, "--wait")
    secure = {"url": f"https://token-issuer-secure.{namespace.name}.svc:8443",
              "ca": namespace.ca("token-issuer")}
    namespace.apply("ConfigMap", "token-issuer-ca", data={"ca.crt": secure["ca"]})
    with replacing_the_pods(namespace):
        namespace.helm("uninstall", RELEASE)

    namespace.release("install", {
        "image": TOOLS, "serviceUrl": "http://reports:8080/example",
        # null leaves the hold to the library's default.
        "tokenIssuer": {"image": IMAGE, "issuer": secure, "holdApplication": None,
                        "extraEnv": [QUICK_RETRY]},
    }, f"--values={EXAMPLE}/keyless-values.yaml", name="example", chart=EXAMPLE)
    job = job_like(yaml.safe_load(namespace.helm("get", "manifest", "example")))
    namespace.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all([job, pod_of_the_manual(namespace)]))
    namespace.expose("reports")
    namespace.start("reports", ["python3", "-c", (ROOT / "tests/cluster/verifier.py").read_text(), issuer],
                    readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1})

    def holds():
        return [each for pod in namespace.pods(applications) for each in containers(pod)
                if each["name"] == "token-issuer-wait" and "running" in each["state"]]
    eventually(lambda: len(holds()) == 3, "the three applications to be held")
    assert requests() == []

    namespace.release("install", values)
    start = eventually(lambda: requests("/example"), "the first request")[0]["iat"]

    # The outage covers the moment at which the second token is due for renewal.
    second = eventually(lambda: [each for each in requests("/example") if each["iat"] > start], "a renewal")
    assert namespace.restarts(PROXIES) == [0]
    sleep_until(second[0]["iat"] + LIFETIME / 5)
    namespace.kubectl("scale", "deployment/token-issuer", "--replicas=0")
    namespace.kubectl("delete", "pods", "--selector", PROXIES, "--force")
    sleep_until(second[0]["iat"] + LIFETIME * 0.55)
    namespace.kubectl("scale", "deployment/token-issuer", "--replicas=1")
    sleep_until(start + 2 * LIFETIME)

    seen = requests()
    assert {(each["status"], each.get("sub")) for each in seen} == \
        {(200, f"system:serviceaccount:{namespace.name}:default")}
    assert {each["exp"] - each["iat"] for each in seen} == {LIFETIME}
    for application in "deployment/example", "pod/shop":
        lines = namespace.kubectl("logs", application, "--container=application").splitlines()
        assert set(lines) == {"HTTP 200"} and len(lines) > LIFETIME / 4
    issued = sorted({each["iat"] for each in requests("/example")})
    longest = max(later - earlier for earlier, later in zip(issued, issued[1:]))
    assert longest > LIFETIME / 2 + 1, "the outage delayed no renewal"

    namespace.kubectl("wait", "job/job", "--for=condition=Complete")
    assert len(requests("/job")) == 1
    assert namespace.restarts(applications) == [0] * 9 and namespace.restarts(PROXIES) == [0]
    print(f"{len(seen)} requests with {len({each['jti'] for each in seen})} tokens; "
          f"the delayed renewal came after {longest} s of {LIFETIME}")
