"""The hook that stops Helm over a bad trust file, with its command run here. tests/cluster runs the Job."""

import json
import shutil
import subprocess

import jwt
import pytest

from harness.charts import CHART, CLUSTER, KEY, LEAST, METADATA, RULE, VAULT, extra_env, render, selects
from harness.crypto import Authority, new_key
from harness.proxy import BINARY

CLUSTER_URL = "https://cluster.test"
USUAL = "https://kubernetes.default.svc.cluster.local"
POLICIES = "accessPolicies.enabled=true"
TEST = "callers.tests[0].claims.sub=a,callers.tests[0].expect.scopes="
GATE_TEST = ("callers.gates[0].name=g,callers.gates[0].scopes={read},callers.tests[0].claims.sub=a,"
             "callers.tests[0].request.gate=g,callers.tests[0].expect.subject=a")
OTHER = ("callers.issuers[0].audiences={a},callers.issuers[0].subject_prefix=o:,callers.issuers[0].url=")
TWO = [CLUSTER, RULE, "callers.rules[0].issuer=in-cluster", "callers.kubernetes.subjectPrefix=k:"]


def hook(*assignments, **arguments):
    return render(*assignments, preflight=True, **arguments)


def pod_of(manifests):
    return manifests["Job"]["spec"]["template"]


@pytest.fixture
def run_hook(tmp_path):
    trust, credentials = tmp_path / "token-issuer-trust", tmp_path / "token-issuer-api-server"
    trust.mkdir()
    credentials.mkdir()
    shutil.copy(Authority(tmp_path).file, credentials / "ca.crt")

    def run(*assignments, cluster=CLUSTER_URL):
        claims = {"iss": cluster, "sub": "a", "aud": "a", "exp": 2**32}
        (credentials / "token").write_text(jwt.encode(claims, new_key(), "ES256"))
        manifests = hook(*assignments)
        (container,) = pod_of(manifests)["spec"]["containers"]
        text = manifests["ConfigMap"]["data"]["trust.json"]
        (trust / "trust.json").write_text(text.replace("/run/", f"{tmp_path}/"))
        env = {each["name"]: each["value"].replace("/run/", f"{tmp_path}/") for each in container["env"]}
        return subprocess.run([BINARY, *container["args"]], capture_output=True, text=True,
                              env={**env, "KUBERNETES_SERVICE_HOST": "127.0.0.1"})
    return run


@pytest.mark.parametrize("assignments", [
    [], [RULE, TEST + "{read}"], [RULE, GATE_TEST], [METADATA, KEY, CLUSTER, RULE, "tls.secretName=s"],
    [METADATA, "signer.plugin.signPath=p", VAULT, "vault.login.role=r", CLUSTER,
     "callers.rules[0].claims.sub=a,callers.rules[0].role=r"],
    [RULE, TEST + "{read}", "callers.deny[0].claims.sub=a"],
    [RULE, TEST + "{read}", "callers.revoked[0].claims.sub=a"],
    [POLICIES], [POLICIES, METADATA, KEY], [POLICIES, f"callers.kubernetes.issuer={CLUSTER_URL}"],
], ids=["defaults", "test", "gate", "no keys", "plugin", "denied", "revoked", "policies", "policies and key",
        "policies and URL"])
def test_what_a_new_pod_accepts_passes(run_hook, assignments):
    result = run_hook(*assignments)
    assert result.returncode == 0, result


@pytest.mark.parametrize("assignments, cause", [
    ([RULE, TEST + "{raed}", "callers.revoked[0].claims.sub=b"], "expected: scopes raed"),
    ([RULE, "callers.rules[0].ttl=3h", extra_env("KEY_ROTATION", "2h")], "longer than KEY_ROTATION"),
    ([RULE, extra_env("KEY_ROTATION", "soon")], "KEY_ROTATION"),
    ([RULE, GATE_TEST, "callers.kubernetes.issuer=https://a.test", "token.issuer=https://a.test"],
     "request.gate"),
    ([*TWO, OTHER + "https://a.test", "callers.issuers[0].ca_file=/run/absent/ca.crt"], "absent/ca.crt"),
], ids=["test", "rotation", "no duration", "own issuer", "file"])
def test_what_a_new_pod_refuses_fails_and_names_the_way_past(run_hook, assignments, cause):
    result = run_hook(*assignments)
    assert result.returncode == 2, result
    for text in cause, "nothing was revoked", "--no-hooks":
        assert text in result.stderr


@pytest.mark.parametrize("signer", [[], [METADATA, KEY]], ids=["managed", "key"])
@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize("entry", [
    "callers.rules[0].issuer=NAME", "callers.deny[0].issuer=NAME,callers.deny[0].claims.sub=a",
    "callers.deny[0].claims.iss=NAME", "callers.revoked[0].claims.idp={NAME}",
])
def test_either_name_of_the_cluster_loads_where_the_two_are_one(run_hook, entry, pinned, signer):
    values = [*signer, CLUSTER, RULE, f"callers.kubernetes.issuer={USUAL if pinned else ''}",
              entry.replace("NAME", "in-cluster" if pinned else USUAL)]
    assert run_hook(*values, cluster=USUAL).returncode == 0
    assert pinned or run_hook(*values).returncode == 2


def test_a_denial_that_would_miss_names_the_step(run_hook):
    values = [RULE, f"callers.deny[0].claims.iss={USUAL}"]
    assert "set callers.kubernetes.issuer=in-cluster" in run_hook(*values).stderr
    assert run_hook(*values, "callers.kubernetes.issuer=in-cluster").returncode == 0
    assert len(json.loads(render(*values)["ConfigMap"]["data"]["trust.json"])["deny"]) == 1


def test_the_command_needs_a_trust_file():
    result = subprocess.run([BINARY, "test", "--as-server"], capture_output=True, text=True, env={})
    assert (result.returncode, result.stderr) == (2, "TRUST_FILE: it is missing, and --as-server needs it\n")


def test_there_is_no_hook_without_a_trust_file():
    assert hook(*LEAST) == {}


def test_the_job_changes_only_with_its_name():
    jobs = [hook(f"fullnameOverride={'a' * 63}", *more)["Job"]
            for more in ([], [], [RULE], ["image.tag=b"], ["commonLabels.a=b"])]
    names = [job["metadata"]["name"] for job in jobs]
    assert jobs[0] == jobs[1] and len(set(names)) == 4 and max(map(len, names)) <= 63


def test_the_pod_runs_where_the_replicas_do_but_is_not_one_of_them():
    placement = {"imagePullSecrets": [{"name": "registry"}], "tolerations": [{"operator": "Exists"}],
                 "nodeSelector": {"pool": "a"}, "affinity": {"nodeAffinity": {"a": "b"}}}
    pod = pod_of(hook("affinity.podAntiAffinity.a=b", "podLabels.app=issuer",
                      options=[f"--set-json={name}={json.dumps(each)}" for name, each in placement.items()]))
    assert pod["spec"].items() >= placement.items()
    assert not selects(render(), pod) and "app" not in pod["metadata"]["labels"]
    assert pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"


def test_the_pod_gets_the_issuers_files_and_no_keys():
    volumes = [f"extraVolumes[{index}].name={name},extraVolumeMounts[{index}].name={name},"
               f"extraVolumeMounts[{index}].mountPath=/{name}" for index, name in enumerate(["ca", "c"])]
    spec = pod_of(hook(*TWO, METADATA, KEY, "callers.kubernetes.issuer=in-cluster", "tls.secretName=s",
                       OTHER + "https://a.test", "callers.issuers[0].ca_file=/ca/ca.crt", *volumes))["spec"]
    for entries in spec["volumes"], spec["containers"][0]["volumeMounts"]:
        assert [each["name"] for each in entries] == ["token-issuer-trust", "token-issuer-api-server", "ca"]


def test_an_install_does_not_wait_for_what_a_parent_has_yet_to_make(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts" / CHART.name)
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: a, version: 1.0.0}")
    secret = "imagePullSecrets[0].name=registry"
    hooks = hook(secret), hook(chart=tmp_path), hook(f"{CHART.name}.{secret}", chart=tmp_path)
    assert ["pre-install" in each["Job"]["metadata"]["annotations"]["helm.sh/hook"] for each in hooks] == \
        [True, True, False]
