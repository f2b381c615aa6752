"""Taking a value or an entry out grants nothing, and leaves nothing granted."""

import json

import pytest

from harness.charts import (ANONYMOUS, CLUSTER, KEY, LEAST, METADATA, OTHER_ISSUER, RULE, VAULT, extra_env,
                            helm_template, render, settings_of, sidecar)

USUAL = "https://kubernetes.default.svc.cluster.local"
CERTIFICATES = "tls.secretName=server,tls.clientCASecretName=ca"
PLUGIN = [METADATA, "signer.plugin.signPath=p", VAULT, "vault.login.role=r"]
SIGNERS = {"managed": [], "key": [METADATA, KEY], "plugin": PLUGIN}


def refusal(*assignments, options=()):
    result = helm_template(assignments, options=options)
    assert result.returncode != 0
    return result.stderr


@pytest.mark.parametrize("signer", SIGNERS)
def test_without_its_last_rule_a_certificate_gets_no_admin_token(signer):
    assert "token.scopes" in refusal(*SIGNERS[signer], CERTIFICATES)


@pytest.mark.parametrize("signer, grant", [
    ("key", "token.scopes={\t}"), ("key", extra_env("TOKEN_SCOPES", "")), ("key", extra_env("ROLE")),
    ("plugin", "signer.plugin.role= "), ("key", extra_env("TOKEN_SCOPES", r"\,")),
    ("key", "extraEnv[0].name=TOKEN_SCOPES,extraEnv[0].valueFrom.configMapKeyRef.optional=true"),
])
def test_a_blank_grant_is_not_spelled_out(signer, grant):
    assert "scopes" in refusal(*SIGNERS[signer], CERTIFICATES, grant)


@pytest.mark.parametrize("signer, grant", [
    ("key", "token.scopes={read}"), ("key", extra_env("TOKEN_SCOPES")), ("plugin", "signer.plugin.role=r"),
    ("key", ANONYMOUS),
])
def test_certificates_alone_get_what_is_spelled_out(signer, grant):
    assert settings_of(render(*SIGNERS[signer], CERTIFICATES, grant)).get("ALLOW_ANONYMOUS") != "false"


@pytest.mark.parametrize("url", [USUAL, "in-cluster", "https://login.test"])
def test_a_rule_cannot_outlive_its_issuer(url):
    rule = [RULE, f"callers.rules[0].issuer={url}"]
    render(*rule, f"callers.issuers[0].url={url},callers.issuers[0].audiences={{a}}")
    assert "which is not listed" in refusal(*rule, options=["--set-json=callers.issuers=[]"])


def test_a_rule_cannot_outlive_one_issuer_of_two():
    rule = [RULE, f"callers.rules[0].issuer={USUAL}", OTHER_ISSUER, "callers.kubernetes.subjectPrefix=k:"]
    render(*rule, CLUSTER)
    assert "which is not listed" in refusal(*rule)


def test_a_second_issuer_leaves_the_clusters_callers_their_names():
    manifests = render(CLUSTER, OTHER_ISSUER, "callers.issuers[0].subject_prefix=login:", RULE,
                       "callers.rules[0].issuer=in-cluster")
    issuers = json.loads(manifests["ConfigMap"]["data"]["trust.json"])["issuers"]
    assert [each.get("subject_prefix") for each in issuers] == [None, "login:"]


def test_a_route_without_paths_does_not_publish_them_all():
    assert "httpRoute.paths" in refusal(*LEAST, "httpRoute.enabled=true,httpRoute.gateway.name=edge",
                                        "httpRoute.paths=null")


def test_a_refused_upgrade_says_that_nothing_was_revoked():
    values = ["callers.rules[0].scopes={read}", "callers.revoked[0].claims.sub=robot"]
    assert "nothing was revoked" in refusal(*values, options=["--is-upgrade"])
    assert "nothing was revoked" not in refusal(*values)


def test_token_files_are_readable_within_their_volume_unless_they_have_a_mode():
    files = settings_of(sidecar("tokenFiles[0].name=a", "tokenFiles[1].name=b", "tokenFiles[1].mode=0640"))
    assert [each["mode"] for each in json.loads(files["TOKEN_FILES"])] == ["0644", "0640"]
