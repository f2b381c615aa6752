"""Runs the recipes of docs/recipes.md as they are printed, with other addresses and paths."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time

import jwt
import pytest

from harness.crypto import new_key, pem
from harness.manual import printed
from harness.node import run_node
from harness.prometheus import Prometheus
from harness.proxy import BINARY, SANITIZER_OPTIONS, SANITIZER_REPORT, key_id
from harness.standin import Server, answer
from harness.support import PATIENCE, replace_file, wait_for
from harness.trust import exchange, resolved

RULE = {"scopes": ["read", "write"], "audiences": ["reports", "vault"]}

TRY_IN_PYTHON = """
import json, os
def outcome(token):
    try:
        return verify(token)["sub"]
    except (jwt.PyJWTError, PermissionError) as error:
        return type(error).__name__
print(json.dumps({case: outcome(token) for case, token in json.loads(os.environ["TOKENS"]).items()}))
"""
TRY_IN_NODE = """
const outcomes = {};
for (const [name, token] of Object.entries(JSON.parse(process.env.TOKENS)))
  outcomes[name] = await verify(token).then((claims) => claims.sub, (error) => error.message);
console.log(JSON.stringify(outcomes));
"""


def recipe(heading, proxy=None, places=None):
    """The section's blocks, with the proxy's URL and each key of `places` replaced."""
    blocks = printed("recipes.md", heading)
    places = {**({"https://issuer.example": proxy.url} if proxy else {}), **(places or {})}
    for example, actual in places.items():
        blocks = [block.replace(example, str(actual)) for block in blocks]
    return blocks


def bearer_of(call):
    return call.headers["Authorization"].removeprefix("Bearer ")


def grant_of(proxy, token):
    claims = proxy.verify(token)
    return claims["sub"], claims["scopes"], claims["aud"]


class Shell:
    """Runs scripts in a directory, with the binary under test first on PATH."""

    def __init__(self, directory):
        (directory / "bin").mkdir()
        (directory / "bin/token-issuer-proxy").symlink_to(BINARY)
        self._directory = directory
        self._environment = {**SANITIZER_OPTIONS, "HOME": str(directory),
                             "PATH": f"{directory}/bin:{os.environ['PATH']}"}
        self._processes = []

    def start(self, script, options="-c", **environment):
        self._processes.append(subprocess.Popen(
            ["sh", options, script], cwd=self._directory, env={**self._environment, **environment}, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True))
        return self._processes[-1]

    def finish(self, process, succeeds=True):
        """The standard output of a script that must succeed, or the standard error of one that must fail."""
        out, errors = process.communicate(timeout=2 * PATIENCE)
        assert (process.returncode == 0) == succeeds and not SANITIZER_REPORT.search(errors), out + errors
        return out if succeeds else errors

    def run(self, script, **environment):
        return self.finish(self.start(script, "-ec", **environment))

    def failure(self, script, **environment):
        return self.finish(self.start(script, **environment), succeeds=False)

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()


@pytest.fixture
def shell(own, tmp_path):
    return own(Shell(tmp_path))


@pytest.fixture
def issuer(trusting, idp, port, tmp_path):
    """Starts a proxy whose TOKEN_ISSUER is its own URL. Its caller alice has her token in identity.jwt."""
    replace_file(tmp_path / "identity.jwt", idp.token())
    base = {"LISTEN_ADDR": port.address, "TOKEN_ISSUER": f"http://{port.address}"}
    return lambda **settings: resolved(trusting(idp, rule=RULE, **base, **settings), idp)


class TestVerifiers:
    @pytest.fixture
    def keys(self):
        """The proxy signs with the first, and publishes both."""
        return new_key("ES256"), new_key("RS256")

    @pytest.fixture
    def proxy(self, issuer, keys, key_file):
        replace_file(key_file, pem(*keys))
        return issuer()

    @pytest.fixture
    def tokens(self, proxy, idp, keys):
        """JSON of tokens by case. Each differs from the good one in one respect."""
        def issued(audience="reports", scope="read"):
            return exchange(proxy, idp.token(), audience=audience, scope=scope).json["access_token"]
        good, now = issued(), int(time.time())

        def signed(key=keys[0], algorithm="ES256", kid=key_id(good), without=None, **changes):
            claims = {name: value for name, value in proxy.verify(good).items() if name != without}
            return jwt.encode({**claims, **changes}, key, algorithm, {"kid": kid})
        (rsa_kid,) = proxy.published_keys().keys() - {key_id(good)}
        return json.dumps({
            "good": good, "clock behind": signed(iat=now + 50, nbf=now - 10),
            "audience": issued(audience="vault"), "scope": issued(scope="write"),
            "forged": signed(new_key()), "algorithm": signed(keys[1], "RS256", rsa_kid),
            "issuer": signed(iss="https://other.test"), "expired": signed(exp=now - 1),
            "endless": signed(without="exp"), "early": signed(nbf=now + 600)})

    def test_python(self, proxy, tokens):
        (code,) = recipe("Verify tokens in Python", proxy)
        output = subprocess.check_output([sys.executable, "-c", code + TRY_IN_PYTHON], env={"TOKENS": tokens},
                                         timeout=PATIENCE)
        assert json.loads(output) == {
            "good": "alice", "clock behind": "alice",
            "audience": "InvalidAudienceError", "scope": "PermissionError",
            "forged": "InvalidSignatureError", "algorithm": "InvalidAlgorithmError",
            "issuer": "InvalidIssuerError", "expired": "ExpiredSignatureError",
            "endless": "MissingRequiredClaimError", "early": "ImmatureSignatureError"}

    def test_node(self, proxy, tokens, tmp_path):
        (code,) = recipe("Verify tokens in Node", proxy)
        assert run_node(tmp_path, code + TRY_IN_NODE, "jose", TOKENS=tokens) == {
            "good": "alice", "clock behind": "alice",
            "audience": 'unexpected "aud" claim value', "scope": "the token lacks the scope read",
            "forged": "signature verification failed",
            "algorithm": '"alg" (Algorithm) Header Parameter value not allowed',
            "issuer": 'unexpected "iss" claim value', "expired": '"exp" claim timestamp check failed',
            "endless": 'missing required "exp" claim', "early": '"nbf" claim timestamp check failed'}


@pytest.mark.slow
def test_log_in_to_vault(issuer, idp, own_vault, shell):
    proxy, vault = issuer(TOKEN_TTL="5m"), own_vault.up()
    set_up, log_in = recipe("Log in to Vault", proxy)
    shell.run(set_up, VAULT_ADDR=vault.url, VAULT_TOKEN=vault.root_token)

    session = json.loads(shell.run(log_in + "vault token lookup -format=json", VAULT_ADDR=vault.url))["data"]
    assert (session["display_name"], session["policies"]) == ("token-issuer-alice", ["default", "reports"])
    assert session["creation_ttl"] == 15 * 60

    for audience, scope, cause in ("reports", "read", "audience"), ("vault", "write", "scopes"):
        token = exchange(proxy, idp.token(), audience=audience, scope=scope).json["access_token"]
        reply = vault.call("POST", "auth/token-issuer/login", {"role": "reports", "jwt": token})
        assert reply.status_code == 400 and cause in reply.text


@pytest.mark.slow
def test_prometheus_follows_the_renewals_of_a_token_file(issuer, shell, own, authority, tmp_path):
    proxy = issuer(TOKEN_TTL="4s")
    metrics = answer(200, "up 1\n", {"Content-Type": "text/plain"})
    service = own(Server(metrics, authority.server_context())).up()
    sidecar = shell.start("exec token-issuer-proxy", OAUTH_TOKEN_URL=proxy.url + "/token/exchange",
                          OAUTH_IDENTITY_FILE="identity.jwt", TOKEN_FILE=str(tmp_path / "token"),
                          TOKEN_AUDIENCE="reports", TOKEN_SCOPES="read", LISTEN_ADDR="none")
    own(Prometheus(tmp_path, None, job_name="reports", scheme="https",
                   tls_config={"ca_file": str(authority.file)},
                   authorization={"credentials_file": str(tmp_path / "token")},
                   static_configs=[{"targets": [service.port.address]}]))

    def renewed():
        assert sidecar.poll() is None, sidecar.stderr.read()
        return len({bearer_of(call) for call in list(service.calls)}) > 1
    wait_for(renewed, "a scrape with a renewed token")
    assert grant_of(proxy, bearer_of(service.calls[-1])) == ("alice", ["read"], ["reports"])
    sidecar.terminate()
    shell.finish(sidecar)


@pytest.mark.slow
def test_trust_vaults_identity_tokens(key_proxy, own_vault, shell, tmp_path):
    vault, identity = own_vault.up(), tmp_path / "identity.jwt"
    heading = "Trust Vault's identity tokens"
    set_up, trust, _ = recipe(heading, None, {"https://vault.example": vault.url})
    shell.run(set_up, VAULT_ADDR=vault.url, VAULT_TOKEN=vault.root_token)
    proxy = key_proxy(TRUST_FILE=replace_file(tmp_path / "trust.json", trust)).ready()
    proxy.wait_log(msg="dependency ready", issuer=vault.url + "/v1/identity/oidc")
    vault.write("sys/auth/userpass", type="userpass")
    trade = recipe(heading, proxy)[2]

    def log_in(user, group):
        password = secrets.token_hex()
        vault.write(f"auth/userpass/users/{user}", password=password, token_policies=["identity-token"])
        login = vault.write(f"auth/userpass/login/{user}", password=password)["auth"]
        vault.write("identity/group", name=group, member_entity_ids=[login["entity_id"]])
        return login["entity_id"], {"VAULT_ADDR": vault.url, "VAULT_TOKEN": login["client_token"]}

    entity, session = log_in("alice", "analysts")
    token = json.loads(shell.run(trade, **session))["access_token"]
    assert grant_of(proxy, token) == (entity, ["read"], ["reports"])
    assert identity.stat().st_mode & 0o077 == 0

    assert "400" in shell.failure(trade, **log_in("bob", "guests")[1])
    proxy.wait_log(msg="token refused", reason="no_rule")
    assert "no entity" in shell.failure(trade, VAULT_ADDR=vault.url, VAULT_TOKEN=vault.root_token)


def test_keycloaks_trust_file_grants_by_the_realm_role(shell, tmp_path):
    trust = json.loads(recipe("Trust Keycloak")[0])
    user = {"iss": trust["issuers"][0]["url"], "sub": "5f0c1e9a"}
    trust["tests"] = [{"claims": {**user, "realm_access": {"roles": ["staff", role]}}, "expect": expect}
                      for role, expect in (("analyst", {"scopes": ["read"]}), ("guest", "refused"))]
    replace_file(tmp_path / "trust.json", json.dumps(trust))
    assert "2 passed, 0 failed" in shell.run("token-issuer-proxy test trust.json 2>&1")
