"""The trust file and the token settings that the charts write, as the real binary reads them."""

import json
import subprocess

import jwt
import pytest
import yaml

from harness.charts import (ANONYMOUS, CLUSTER, KEY, LEAST, METADATA, RULE, VAULT, extra_env, helm_template,
                            render, settings_of, sidecar)
from harness.manual import printed
from harness.proxy import BINARY

LARGEST = 2**53 - 1
OTHER = {"url": "https://other.example", "audiences": ["us"], "subject_prefix": "other:",
         "jwks_file": "/keys/jwks.json", "audience_claim": "azp", "subject_claim": "id", "description": "CI"}
PLUGIN_SIGNER = [METADATA, "signer.plugin.signPath=p", VAULT, "vault.login.role=r", CLUSTER]
BASE = [METADATA, KEY, CLUSTER, RULE]


@pytest.fixture
def run_tests(tmp_path):
    def run(callers):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump({"callers": callers}))
        manifests = render(METADATA, KEY, options=[f"--values={tmp_path}/values.yaml"])
        text = manifests["ConfigMap"]["data"]["trust.json"]
        (tmp_path / "trust.json").write_text(text)
        result = subprocess.run([BINARY, "test", tmp_path / "trust.json"], capture_output=True, text=True)
        return json.loads(text, parse_float=str), result
    return run


def test_the_example_in_the_manual_passes_and_needs_its_deny_entry(run_tests):
    callers = yaml.safe_load(printed("kubernetes.md", "Templates, deny entries and tests")[0])["callers"]
    file, result = run_tests(callers)
    assert (result.returncode, len(file["tests"])) == (0, 2), result
    assert run_tests({**callers, "deny": []})[1].returncode == 1


def test_every_key_arrives_intact_beside_another_issuer(run_tests):
    added = {"big": [LARGEST, {"low": -LARGEST}], "none": None, "off": False, "text": "<{{ a }}> & ${b}"}
    caller = {"iss": OTHER["url"], "id": "me", "project": LARGEST}
    parts = {
        "description": "Two\nlines",
        "deny": [{"name": "banned", "claims": {"banned": True}}],
        "rules": [{
            "issuer": OTHER["url"], "claims": {"project": LARGEST}, "description": "",
            "scopes": [{"template": "p:${project}"}], "audiences": [{"template": "${id}"}],
            "subject": "robot", "add_claims": {**added, "copy": {"template": "${project}"}},
            "continue": False, "trim_scopes": True, "outlive_caller": True,
        }],
        "tests": [
            {"claims": caller, "request": {"scopes": [f"p:{LARGEST}", "more"]},
             "expect": {"scopes": [f"p:{LARGEST}"], "claims": {**added, "copy": LARGEST}}},
            {"claims": {**caller, "project": LARGEST - 1}, "expect": "refused"},
            {"claims": {**caller, "banned": True}, "expect": "refused"},
        ],
    }
    cluster = {"enabled": True, "subjectPrefix": "k:"}
    file, result = run_tests({"kubernetes": cluster, "issuers": [OTHER], **parts})
    assert result.returncode == 0, result
    assert file.pop("issuers")[1] == OTHER
    assert file == parts


@pytest.mark.parametrize("assignments, fix", [
    ([*LEAST, "callers.deny[0].claims.sub=a"], "set callers.rules"),
    ([*BASE, "callers.deny[0].claim.sub=a"], "claim"),
    ([*BASE, "callers.issuers[0].url=u", "callers.issuers[0].audiences={a}", "callers.rules[0].issuer=u",
      "callers.kubernetes.subjectPrefix=k:", "callers.tests[0].claims.sub=a",
      "callers.tests[0].expect=refused"], "set iss in its claims"),
    ([*BASE, f"callers.deny[0].claims.id={LARGEST + 2}"], "maximum"),
    ([*BASE, f"callers.rules[0].add_claims.a.b[0]={LARGEST + 2}"], "maximum"),
    ([*BASE, f"callers.tests[0].claims.id={LARGEST + 2}", "callers.tests[0].expect=refused"], "maximum"),
    ([*PLUGIN_SIGNER, "callers.rules[0].claims.sub=a", "callers.rules[0].role=r",
      "callers.rules[0].continue=false"], "beside it only"),
    ([*PLUGIN_SIGNER, "token.profile=rfc9068", "callers.rules[0].claims.sub=a", "callers.rules[0].role=r"],
     "clear the values under token"),
    ([*LEAST, "token.profile=other"], "rfc9068"),
    ([*LEAST, "token.audiences={a}"], "token.audiences stands in"),
    ([KEY, ANONYMOUS, "token.audiences={a}", "metadata.select=s"], "token.audiences stands in"),
    ([KEY, ANONYMOUS, "token.audiences={a}", extra_env("SERVICE_METADATA_FILE")], "stands in"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_refusal_says_what_to_set(assignments, fix):
    result = helm_template(assignments)
    assert result.returncode != 0
    assert fix in result.stderr


@pytest.mark.parametrize("chart", [lambda *more: render(KEY, ANONYMOUS, *more), sidecar],
                         ids=["deployment", "sidecar"])
def test_audiences_and_profile_reach_the_token(chart, launch, key_file):
    settings = settings_of(chart("metadata.url=", "token.audiences={api,reports}", "token.profile=rfc9068"))
    local = {"LISTEN_ADDR": "127.0.0.1:0", "PROBE_ADDR": "127.0.0.1:0", "SIGNING_KEY_FILE": key_file,
             "SHUTDOWN_DELAY": "0s"}
    token = launch(**{**settings, **local}).ready().mint().token
    assert jwt.get_unverified_header(token)["typ"] == "at+jwt"
    assert jwt.decode(token, options={"verify_signature": False})["aud"] == ["api", "reports"]
