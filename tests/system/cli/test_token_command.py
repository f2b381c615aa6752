"""The token command."""

import json

import pytest

from harness.sidecar import SIGNERS, claims_of, run_token, settings_of, signer_settings
from harness.standin import answer


@pytest.fixture
def settings(key_proxy):
    return settings_of(key_proxy, LISTEN_ADDR=None)


def log_of(result):
    return [json.loads(line) for line in result.stderr.splitlines()]


@pytest.mark.parametrize("signer", SIGNERS)
def test_only_the_token_is_printed(request, tmp_path, signer):
    result = run_token({**signer_settings(request, signer), "TOKEN_FILE": tmp_path / "unwanted"})
    token, rest = result.stdout.split("\n")
    assert rest == "" and not (tmp_path / "unwanted").exists()
    assert [(line["route"], line["jti"]) for line in log_of(result) if line["msg"] == "token issued"] == [
        ("command", claims_of(token)["jti"])]
    assert "listening" not in result.stderr


def test_formats(settings):
    header = run_token(settings, "--format", "header").stdout
    assert header.startswith("Authorization: Bearer ") and claims_of(header.split()[2])
    reply = json.loads(run_token(settings, "--format=json").stdout)
    assert list(reply) == ["access_token", "token_type", "expires_at"] and claims_of(reply["access_token"])
    credential = json.loads(run_token(settings, "--format", "exec-credential").stdout)
    assert credential["apiVersion"] == "client.authentication.k8s.io/v1"


def test_scopes_and_audiences_narrow(settings):
    settings.update(TOKEN_SCOPES="a b c", TOKEN_AUDIENCE="x y", SERVICE_METADATA_URL=None)
    claims = claims_of(run_token(settings, "--scope", "a", "--scope=c", "--audience", "y").stdout.strip())
    assert (claims["scopes"], claims["aud"]) == (["a", "c"], ["y"])


def test_oauth_server_is_asked_for_the_scope(request):
    settings = signer_settings(request, "oauth")
    assert claims_of(run_token(settings, "--scope", "read").stdout.strip())["scopes"] == ["read"]
    assert "invalid_scope" in run_token({**settings, "STARTUP_TIMEOUT": "1s"}, "--scope", "x", code=1).stderr


@pytest.mark.parametrize("arguments, code, cause", [
    (["--format", "xml"], 2, "--format"), (["--format", "raw", "--format", "json"], 2, "--format"),
    (["--scope", "more"], 2, "not granted"), (["--scope"], 2, "--scope"), (["--once"], 2, "--once"),
    (["--audience", "stranger"], 1, "stranger"),
], ids=str)
def test_bad_request(settings, arguments, code, cause):
    assert cause in log_of(run_token(settings, *arguments, code=code))[-1]["error"]


def test_plugin_cannot_narrow(plugin_proxy):
    assert "--scope" in run_token(settings_of(plugin_proxy), "--scope", "more", code=2).stderr


def test_it_waits_as_the_server_does(settings, metadata):
    metadata.script.extend([answer(503)] * 2)
    assert claims_of(run_token(settings).stdout.strip())
    metadata.behaviour = answer(503)
    last = log_of(run_token({**settings, "STARTUP_TIMEOUT": "200ms"}, code=1))[-1]
    assert "STARTUP_TIMEOUT" in last["msg"] and "503" in last["error"]
    metadata.behaviour = answer(404)
    assert log_of(run_token(settings, code=1))[-1]["msg"] == "dependency failed for good"


def test_output_that_cannot_be_written_is_a_failure(settings):
    with open("/dev/full", "w") as full:
        assert "cannot write to standard output" in run_token(settings, code=1, stdout=full).stderr


def test_without_its_audit_line_nothing_is_printed(settings):
    with open("/dev/full", "w") as full:
        assert run_token({**settings, "STARTUP_TIMEOUT": "300ms"}, code=1, stderr=full).stdout == ""
