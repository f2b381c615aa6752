"""The settings of guards and forwards: each mistake is refused with its cause and its fix."""

import json
import subprocess

import pytest

from harness.proxy import BINARY
from harness.support import PATIENCE, ReservedPort

GUARD = {"GUARD_SERVICE": "finance/reports", "GUARD_ADDR": "127.0.0.1:8080",
         "GUARD_UPSTREAM": "http://127.0.0.1:3000"}
FORWARD = {"listen": "127.0.0.1:9001", "url": "https://localhost:8443"}


@pytest.fixture
def check(own, tmp_path):
    """Runs `check`, which opens no port, against an issuer that is down. Returns its errors."""
    base = {"ISSUER_URL": f"http://{own(ReservedPort()).address}", "OAUTH_IDENTITY_FILE": "identity"}

    def errors_of(**settings):
        environment = {name: value for name, value in {**base, **settings}.items() if value is not None}
        result = subprocess.run([BINARY, "check"], env=environment, cwd=tmp_path, capture_output=True,
                                text=True, timeout=PATIENCE)
        assert result.returncode == (2 if result.stderr else 1), result
        assert ("[+]settings ok" in result.stdout) != bool(result.stderr)
        return result.stderr.splitlines()
    return errors_of


@pytest.mark.parametrize("changes, message", [
    ({"GUARD_SERVICE": None, "GUARD_UPSTREAM": None, "LISTEN_ADDR": "none"}, "and GUARD_ADDR needs it"),
    ({"GUARD_SERVICE": "reports"}, "write NAMESPACE/NAME"),
    ({"GUARD_SERVICE": "Finance/Reports"}, "lower-case"),
    ({"GUARD_ADDR": None}, "GUARD_ADDR: it is missing, and GUARD_SERVICE needs it"),
    ({"GUARD_ADDR": "8080"}, "it must end in a colon and a port"),
    ({"GUARD_ADDR": ","}, "it names no address"),
    ({"GUARD_ADDR": "127.0.0.1:8080, localhost:8080"}, "127.0.0.1:8080 is listed twice"),
    ({"GUARD_ADDR": "[]:8080"}, "brackets hold IP addresses"),
    ({"GUARD_ADDR": "[127.0.0.1]8080"}, "a port follows them"),
    ({"GUARD_ADDR": "[$(POD_IPS)]:8080"}, "the host must be an IP address"),
    ({"GUARD_ADDR": ",".join(f"127.0.0.{n}:8080" for n in range(1, 10))}, "at most 8 addresses"),
    ({"GUARD_UPSTREAM": None}, "GUARD_UPSTREAM: it is missing"),
    ({"GUARD_UPSTREAM": "http://localhost:3000/api"}, "may not have a path"),
    ({"GUARD_UPSTREAM": "https://localhost:3000"}, "GUARD_UPSTREAM: "),
    ({"GUARD_UPSTREAM": "http://127.0.0.1:8080"}, "GUARD_UPSTREAM: "),
    ({"GUARD_HOST": "http://localhost"}, "as in localhost:8080"),
    ({"GUARD_HOST": "localhost\r\nX-Auth-Subject: root"}, "as in localhost:8080"),
    ({"GUARD_LOG": "none"}, "neither first nor all"),
    ({"ISSUER_URL": None, "OAUTH_IDENTITY_FILE": "x"}, "ISSUER_URL: it is missing, and GUARD_SERVICE needs"),
    ({"ISSUER_URL": "http://localhost:1/token/exchange"}, "remove /token/exchange"),
    ({"ISSUER_URL": "http://issuer.invalid"}, "ISSUER_URL: it is plain http"),
    ({"OAUTH_TOKEN_URL": "http://localhost:1/token"}, "cannot be set with ISSUER_URL"),
    ({"OAUTH_IDENTITY_FILE": None}, "OAUTH_IDENTITY_FILE: it is missing"),
    ({"TOKEN_TTL": "1h"}, "TOKEN_TTL: it cannot be set with ISSUER_URL"),
    ({"TOKEN_CHECK_INTERVAL": "0s"}, "longer than zero"),
])
def test_a_guards_mistake_gives_one_error(check, changes, message):
    (error,) = check(**{**GUARD, **changes})
    assert message in error


@pytest.mark.parametrize("changes, message", [
    ({"listen": ":9002"}, "listen: whoever reaches it spends our token"),
    ({"listen": 9002}, "listen: it must be a string"),
    ({"listen": "localhost:9001"}, "listen: entry [0] has it too"),
    ({"Listen": "x"}, "Listen: unknown key"),
    ({"url": None}, "url: it must be a string"),
    ({"url": "https://localhost "}, "no space at its start or end"),
    ({"url": "https://localhost/v1"}, "url: the URL may not have a path"),
    ({"url": "https://user:hunter2@localhost"}, "url: the URL may not have a user"),
    ({"url": "http://api.invalid"}, '"allow_http": true'),
    ({"url": "http://localhost:9001"}, "url: it is where entry [0] listens"),
    ({"url": "http://127.0.0.1:9002"}, "url: it is where entry [1] listens"),
    ({"allow_http": "true"}, "allow_http: it must be true or false"),
    ({"allow_browsers": 1}, "allow_browsers: it must be true or false"),
    ({"service": "svc://a/b"}, "service: \"svc://a/b\" is not a service's name"),
    ({"service": "a/b", "scopes": ["read"]}, "remove scopes and audiences"),
    ({"service": "a/b", "ca_file": "ca.pem"}, "OAUTH_CA_FILE"),
    ({"scopes": "read"}, "scopes: it must be a list"),
    ({"scopes": ["read write"]}, "scopes: each is one ASCII name"),
    ({"audiences": [""]}, "audiences: each must be one line"),
    ({"audiences": ["svc://a/b"]}, 'write "service"'),
    ({"ca_file": "missing.pem"}, "missing.pem"),
    ({"url": "http://localhost:3000", "ca_file": "ca.pem"}, "no certificate to verify"),
])
def test_a_forwards_mistake_names_its_entry(check, changes, message):
    (error,) = check(FORWARDS=json.dumps([FORWARD, {**FORWARD, "listen": "127.0.0.1:9002", **changes}]))
    assert error.startswith("FORWARDS: [1]") and message in error and "hunter2" not in error


TYPED = json.dumps([FORWARD], indent=2)


@pytest.mark.parametrize("text, message", [
    ("[]", "a JSON list of 1 to 32"), (json.dumps(FORWARD), "a JSON list"), ('["x"]', "is an object"),
    (json.dumps([FORWARD] * 33), "1 to 32"), (TYPED + ', "more": 1', "a JSON list"),
    (f"'{TYPED}'", "quotes"), (str([FORWARD]), "not valid JSON"), (TYPED[:-1] + ",]", "not valid JSON"),
    (TYPED.replace('"', "\u201d"), "not valid JSON"), (TYPED.replace("  ", "\u00a0"), "not valid JSON"),
    (TYPED.replace('"url"', '"listen"'), "not valid JSON"),
])
def test_what_is_no_list_of_forwards(check, text, message):
    (error,) = check(FORWARDS=text)
    assert error.startswith("FORWARDS: ") and message in error


@pytest.mark.parametrize("settings", [
    {"FORWARDS": "\ufeff" + TYPED.replace("\n", "\r\n") + "\r\n"},
    {"FORWARDS": json.dumps([{"listen": "LOCALHOST:9001", "url": "HTTPS://LocalHost:8443/"}])},
    {**GUARD, "GUARD_ADDR": " 127.0.0.1:8080 ,\r\n[::1]:8080, ", "GUARD_LOG": "ALL"},
    {**GUARD, "GUARD_ADDR": "[127.0.0.2,::1]:8080,[127.0.0.3]:8080", "GUARD_UPSTREAM": "http://localhost:1/"},
])
def test_harmless_spellings_are_accepted(check, settings):
    assert check(**settings) == []


def test_a_signer_of_its_own_cannot_call_a_service(check):
    errors = check(ISSUER_URL=None, KEY_STORE="keys.json", TOKEN_ISSUER="http://localhost",
                   TOKEN_AUDIENCE="api", FORWARDS=json.dumps([{**FORWARD, "service": "a/b"}]))
    assert len(errors) == 1 and "[0].service" in errors[0] and "set ISSUER_URL" in errors[0]


def test_a_token_file_never_replaces_a_forwards_ca(check, tmp_path):
    (tmp_path / "ca.pem").write_text("")
    errors = check(TOKEN_FILE="ca.pem", FORWARDS=json.dumps([{**FORWARD, "ca_file": "ca.pem"}]))
    assert "is also a ca_file in FORWARDS" in errors[0]
