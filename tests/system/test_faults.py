"""One proxy for each signer serves steady requests while all that it depends on fails at random.

FAULT_SECONDS sets the length and FAULT_SEED the order of the faults. The `launch` fixture fails the test
on a crash, a leak or a secret in the log; a request without an answer times out.
"""

import json
import os
import random
import signal
import threading
import time
import uuid
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import jwt
import pytest

from harness.client import encode_request
from harness.crypto import new_key, pem, public_pem
from harness.faults import FaultyFiles, FaultyServer, FaultyVault, relay_to
from harness.nvcf import ROLE
from harness.proxy import DISCOVERY_ROUTE, ISSUER, JWKS_ROUTE, KEYS_ROUTE, key_id, verify
from harness.standin import Server

SECONDS = int(os.environ.get("FAULT_SECONDS", 60))
SEED = int(os.environ.get("FAULT_SEED", 1))
STEPS_A_SECOND = 5
CALLERS = 3  # for each proxy
PAUSE = 0.25  # between a caller's requests, on average
SPARE_DESCRIPTORS = 24  # for the connections that libcurl keeps for reuse

BAD_TOKEN = {(401, "invalid_token"), (400, "invalid_request"), (401, "issuer_unresolved"),
             (503, "issuer_unresolved"), (503, "not_ready")}
BAD_SIGNER = {(503, "signer_unavailable"), (502, "signer_error")}


class RotatingIssuer(Server):
    """An OpenID provider that publishes its three newest keys, and signs with any of them."""

    def __init__(self):
        super().__init__(self.route)
        self.keys = []
        self.rotate()

    def rotate(self):
        self.keys = [(uuid.uuid4().hex, new_key("EdDSA")), *self.keys[:2]]

    def route(self, call):
        export = jwt.algorithms.OKPAlgorithm.to_jwk
        keys = [{**json.loads(export(key.public_key())), "kid": kid} for kid, key in self.keys]
        discovery = {"issuer": self.url, "jwks_uri": self.url + "/keys"}
        call.reply(200, {"keys": keys} if call.target == "/keys" else discovery)

    def token(self, rng, subject, forged=False):
        kid, key = rng.choice(self.keys)
        claims = {"iss": self.url, "sub": subject, "aud": "token-issuer", "exp": int(time.time()) + 600}
        return jwt.encode(claims, new_key("EdDSA") if forged else key, "EdDSA", {"kid": kid})


class Scene:
    """The proxies, by signer, and the parts around them that can fail."""

    def __init__(self, directory, metadata, issuer):
        self.rng = random.Random(SEED)
        self.directory = directory
        self.issuer = issuer
        self.servers = {"metadata": FaultyServer(metadata), "issuer": FaultyServer(issuer)}
        self.parts = list(self.servers.values())
        self.proxies = {}

    def add_server(self, name, server):
        self.servers[name] = FaultyServer(server)
        self.parts.append(self.servers[name])

    def add_files(self, make, *names):
        paths = [self.directory / name for name in names]
        self.parts.append(FaultyFiles(make, *paths))
        self.parts[-1].mend(self.rng)
        return paths

    def settings(self, signer, **grant):
        """What the proxies share. A changed issuer entry makes them resolve it anew, perhaps mid-fault."""
        def trust(rng):
            url = self.issuer.url
            source = rng.choice([{}, {"discovery_url": url + DISCOVERY_ROUTE}, {"jwks_url": url + "/keys"}])
            entry = {"url": url, "audiences": ["token-issuer"], **source,
                     "resolve": rng.choice(["required", "background", "on-demand"])}
            rule = {"issuer": url, "claims": {"sub": "caller-*"}, **grant}
            return [json.dumps({"issuers": [entry], "rules": [rule]})]
        [path] = self.add_files(trust, f"trust-{signer}.json")
        return {"TRUST_FILE": path, "SERVICE_METADATA_REFRESH": "1s", "SIGNER_GRACE": "2s",
                "RETRY_INITIAL": "100ms", "RETRY_MAX": "500ms",
                "ISSUER_RETRY_INITIAL": "100ms", "ISSUER_RETRY_MAX": "500ms"}

    def step(self):
        draw = self.rng.random()
        part = self.rng.choice([*self.parts, *self.servers.values()])
        if draw < 0.01:
            self.issuer.rotate()
        elif draw < 0.04:
            self.rng.choice(list(self.proxies.values())).send_signal(signal.SIGHUP)
        elif draw < 0.45:
            part.spoil(self.rng)
        else:
            part.mend(self.rng)


def start_key_signer(scene, key_proxy, authority):
    keys = deque(maxlen=12)

    def signing_keys(rng):
        keys.appendleft(pem(new_key(rng.choice(["ES256", "ES384", "EdDSA"]))))
        return [b"".join(keys)]
    [key_file] = scene.add_files(signing_keys, "keys.pem")
    certificate, tls_key = scene.add_files(
        lambda rng: [path.read_bytes() for path in authority.issue()], "tls.crt", "tls.key")
    proxy = key_proxy(SIGNING_KEY_FILE=key_file, TLS_CERT_FILE=certificate, TLS_KEY_FILE=tls_key,
                      **scene.settings("key", scopes=["admin"]))
    proxy.tls = authority.client_context()
    return proxy


def start_plugin_signer(scene, plugin_proxy, plugin):
    def vault_token(rng):
        plugin.valid_tokens = {f"hvs.{uuid.uuid4().hex}"}
        return plugin.valid_tokens
    scene.add_server("plugin", plugin)
    [token_file] = scene.add_files(vault_token, "agent-token")
    return plugin_proxy(VAULT_TOKEN_FILE=token_file, **scene.settings("plugin", role=ROLE))


def start_transit_signer(scene, key_proxy, vault, relay):
    pod_key = new_key()
    vault.write("sys/mounts/transit", type="transit")
    vault.write("transit/keys/admin", type="ecdsa-p256")
    vault.write("sys/policies/acl/sign", policy='path "transit/*" { capabilities = ["read", "update"] }')
    vault.write("sys/auth/jwt", type="jwt")
    vault.write("auth/jwt/config", jwt_validation_pubkeys=[public_pem(pod_key).decode()])
    vault.write("auth/jwt/role/proxy", role_type="jwt", user_claim="sub", bound_subject="pod",
                token_policies=["sign"], token_ttl="10s", token_max_ttl="30s")
    scene.add_server("transit", relay)
    scene.parts.append(FaultyVault(vault, "admin"))

    def pod_token(rng):
        now = int(time.time())
        return [jwt.encode({"sub": "pod", "iat": now, "exp": now + 3600}, pod_key, "ES256")]
    [jwt_file] = scene.add_files(pod_token, "pod-token")
    return key_proxy(SIGNING_KEY_FILE=None, TRANSIT_KEY="admin", VAULT_ADDR=relay.url, VAULT_AUTH_MOUNT="jwt",
                     VAULT_AUTH_ROLE="proxy", VAULT_AUTH_JWT_FILE=jwt_file,
                     **scene.settings("transit", scopes=["admin"]))


@pytest.fixture
def scene(tmp_path, own, own_vault, metadata, plugin, authority, key_proxy, plugin_proxy):
    scene = Scene(tmp_path, metadata, own(RotatingIssuer()).up())
    relay = own(Server(relay_to(own_vault.up().port.number))).up()
    scene.proxies = {
        "key": start_key_signer(scene, key_proxy, authority).ready(),
        "plugin": start_plugin_signer(scene, plugin_proxy, plugin).ready(),
        "transit": start_transit_signer(scene, key_proxy, own_vault, relay).ready(),
    }
    return scene


def token_request(rng, token):
    """A request to one of the two routes, and the member of its reply that holds the token."""
    if rng.random() < 0.5:
        return encode_request("POST", KEYS_ROUTE, "", {"Authorization": f"Bearer {token}"}), "value"
    form = urlencode({"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": token,
                      "subject_token_type": "urn:ietf:params:oauth:token-type:jwt"})
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    return encode_request("POST", "/token/exchange", form, headers), "access_token"


class Caller:
    def __init__(self, scene, signer, plugin, number):
        self.signer = signer
        self.outcomes = Counter()
        self.slowest = 0
        self._proxy = scene.proxies[signer]
        self._issuer = scene.issuer
        self._plugin_key = plugin.key.public_key()
        self._keys = {}
        self._rng = random.Random(f"{SEED} {signer} {number}")

    def run(self, stop):
        try:
            while not stop.wait(self._rng.uniform(0, 2 * PAUSE)):
                self._rng.choices([self.ask, self._forge, self._walk_away, self._look], [16, 1, 1, 2])[0]()
        finally:
            stop.set()

    def ask(self):
        subject = f"caller-{uuid.uuid4().hex}"
        request, member = token_request(self._rng, self._issuer.token(self._rng, subject))
        reply = self._send(request)
        if reply.status != 200:
            assert reply.refusal in BAD_TOKEN | (set() if self.signer == "key" else BAD_SIGNER), reply.text
            self.outcomes[reply.refusal[1]] += 1
            return False
        self._verify(reply.json[member], subject)
        self.outcomes["verified"] += 1
        return True

    def _verify(self, token, subject):
        if self.signer == "plugin":
            jwt.decode(token, self._plugin_key, ["ES256"], audience="ncp")
            return
        if key_id(token) not in self._keys:
            self._keys = self._proxy.published_keys()
        claims = verify(token, self._keys, ISSUER)
        assert (claims["sub"], claims["scopes"]) == (subject, ["admin"])

    def _forge(self):
        request, _ = token_request(self._rng, self._issuer.token(self._rng, "caller-0", forged=True))
        assert self._send(request).refusal in BAD_TOKEN
        self.outcomes["forgery refused"] += 1

    def _walk_away(self):
        request, _ = token_request(self._rng, self._issuer.token(self._rng, "caller-0"))
        self._proxy.connect().send(request).reset()
        self.outcomes["abandoned"] += 1

    def _look(self):
        routes = ["/livez", "/readyz?verbose", "/statusz", "/metrics"]
        route = self._rng.choice(routes if self.signer == "plugin" else [*routes, JWKS_ROUTE])
        status = self._send(encode_request("GET", route)).status
        assert status == 200 or (status == 503 and route == "/readyz?verbose"), route
        self.outcomes["GET"] += 1

    def _send(self, request):
        started = time.monotonic()
        with self._proxy.connect() as connection:
            reply = connection.send(request).receive()
        self.slowest = max(self.slowest, time.monotonic() - started)
        return reply


def descriptors(proxy):
    return len(os.listdir(f"/proc/{proxy.process.pid}/fd"))


def run_faults(scene, callers):
    stop = threading.Event()
    with ThreadPoolExecutor(len(callers)) as pool:
        running = [pool.submit(caller.run, stop) for caller in callers]
        try:
            start = time.monotonic()
            for step in range(1, SECONDS * STEPS_A_SECOND + 1):
                if stop.wait(start + step / STEPS_A_SECOND - time.monotonic()):
                    break
                scene.step()
        finally:
            stop.set()
    for future in running:
        future.result()


def test_every_request_is_answered_and_every_token_verifies_through_random_faults(scene, plugin):
    at_start = {signer: descriptors(proxy) for signer, proxy in scene.proxies.items()}
    callers = [Caller(scene, signer, plugin, number) for signer in scene.proxies for number in range(CALLERS)]
    run_faults(scene, callers)

    bad_answers = {name: server.bad_answers for name, server in scene.servers.items()}
    print(f"seed {SEED}, {SECONDS} s, slowest answer {max(caller.slowest for caller in callers):.1f} s")
    print("bad answers given:", bad_answers)
    assert all(bad_answers.values()), "a server's faults met no request"

    for part in scene.parts:
        part.mend(scene.rng)
    for signer, proxy in scene.proxies.items():
        outcomes = sum((caller.outcomes for caller in callers if caller.signer == signer), Counter())
        print(f"{signer}: {dict(outcomes)}, descriptors {at_start[signer]} to {descriptors(proxy)}")
        assert outcomes["verified"], "no token was issued between the faults"
        proxy.ready().wait_until(Caller(scene, signer, plugin, CALLERS).ask, "a token, once all is mended")
        proxy.wait_until(lambda: descriptors(proxy) <= at_start[signer] + SPARE_DESCRIPTORS,
                         "descriptors to be closed")
