"""Whatever characters a value or a key holds, it stays text in all that the charts render."""

import json
import re
import shlex

import pytest
import yaml

from harness.charts import CHART, EXAMPLE, helm_template, notes, render, settings_of

BREAKS = {"NEL": "\x85", "LS": "\u2028", "PS": "\u2029", "CR": "\r", "LF": "\n"}
TEXTS = {name: f"a{each}  injected: b{each}---{each}kind: Secret{each}{each}"
         for name, each in BREAKS.items()}
TEXTS["mixed"] = "a\nb\u2028c: d\u2029e\n"
TEXTS["controls"] = "a\x00\x01\t\x1b\x7f\x80\x9f\ufeff\ufffe\uffffb"
TEXTS["syntax"] = "{{ fail 1 }} \"' \\n \\u0085 #: [a, &b] \U0001f511"


def shared(text):
    pair = {text: text}
    return {
        "metadata": {"url": "http://list", "select": text},
        "signer": {"transit": {"key": text, "mount": text}, "key": {"secretName": ""}},
        "vault": {"address": "https://vault", "caSecretName": text, "namespace": text, "audience": text,
                  "agent": {"role": text, "authPath": text}},
        "token": {"issuer": text, "subject": text, "scopes": ["a"]},
        "extraEnv": [{"name": text, "value": text}],
        "extraVolumes": [{"name": text, "csi": pair}],
        "extraVolumeMounts": [{"name": text, "mountPath": text}],
        "resources": {"limits": pair}, "securityContext": pair,
    }


def issuer(text):
    pair = {text: text}
    return CHART, {
        **shared(text), "commonLabels": pair, "podLabels": pair, "podAnnotations": pair, "nodeSelector": pair,
        "podSecurityContext": pair, "affinity": {"nodeAffinity": pair}, "tolerations": [pair],
        "imagePullSecrets": [{"name": text}], "priorityClassName": text, "spreadOver": [text],
        "service": {"annotations": pair}, "serviceAccount": {"name": text, "annotations": pair},
        "tls": {"secretName": text, "clientCASecretName": text},
        "networkPolicy": {"enabled": True, "from": [pair], "monitoringFrom": [pair]},
        "serviceMonitor": {"enabled": True, "labels": pair},
        "podMonitor": {"enabled": True, "labels": pair},
        "dashboard": {"enabled": True, "namespace": text, "labels": pair, "annotations": pair},
        "prometheusRule": {"enabled": True, "labels": pair},
        "httpRoute": {"enabled": True, "gateway": {"name": text, "namespace": text}, "hostnames": [text],
                      "paths": [f"/{text}"]},
        "tests": {"image": f"a.test/{text}", "podAnnotations": pair,
                  "serviceAccountName": text, "clientSecretName": text},
        "callers": {
            "description": text, "kubernetes": {"enabled": True, "audience": text, "subjectPrefix": text},
            "rules": [{"description": text, "claims": {text: "a"}, "scopes": ["a"],
                       "add_claims": {"a": pair}}],
            "tests": [{"claims": pair, "expect": "refused"}],
        },
    }


def signing_sidecar(text):
    return EXAMPLE, {"image": text, "tokenIssuer": shared(text)}


def keyless_sidecar(text):
    return EXAMPLE, {"serviceUrl": text, "monitoring": True, "tokenIssuer": {
        "signer": {"key": {"secretName": ""}}, "tokenFiles": [{"name": "a", "format": "header"}],
        "issuer": {"url": "https://a", "audience": text, "caSecretName": text, "clientId": text,
                   "clientSecretName": text},
    }}


def written(values, directory):
    (directory / "values.yaml").write_text(yaml.safe_dump(values))
    return [f"--values={directory}/values.yaml"]


def rendered(chart, values, directory):
    result = helm_template([], chart, options=written(values, directory))
    assert result.returncode == 0, result.stderr
    manifests = list(filter(None, yaml.safe_load_all(result.stdout)))
    for each in manifests:
        if each["kind"] == "ConfigMap":
            each["data"] = {name: json.loads(text) for name, text in each["data"].items()}
        if each["kind"] == "Job":
            del each["metadata"]["name"]  # it has a hash of the values
    return manifests


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("case", [issuer, signing_sidecar, keyless_sidecar])
def test_only_the_text_differs(case, name, tmp_path):
    expected = json.dumps(rendered(*case("@@"), tmp_path)).replace("@@", json.dumps(TEXTS[name])[1:-1])
    assert rendered(*case(TEXTS[name]), tmp_path) == json.loads(expected)


@pytest.mark.parametrize("value", ["nameOverride", "fullnameOverride"])
@pytest.mark.parametrize("name", TEXTS)
def test_a_name_adds_nothing_to_a_manifest_or_a_command(value, name, tmp_path):
    manifests = rendered(CHART, {value: TEXTS[name]}, tmp_path)
    assert [each["kind"] for each in manifests] == [each["kind"] for each in rendered(CHART, {}, tmp_path)]
    assert "injected:" not in json.dumps([each for each in manifests if each["kind"] == "Pod"])


def test_a_value_is_one_word_of_the_commands_in_the_notes():
    audience = "it's $(a) b"
    printed = notes([f"callers.kubernetes.audience={audience}"])
    assert shlex.split(printed.partition("--audience")[2].partition(')" http')[0]) == [audience]


@pytest.mark.parametrize("text", ["$(LISTEN_ADDR)", "a$$b", "$$(PROBE_ADDR)$"])
def test_the_kubelet_expands_nothing_in_a_setting(text):
    value = settings_of(render(f"token.issuer={text}"))["TOKEN_ISSUER"]
    assert re.sub(r"\$(\$|\(\w+\))", lambda found: "$" if found[1] == "$" else "expanded", value) == text
