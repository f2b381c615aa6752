"""One proxy for each signer serves steady requests while all that it depends on fails at random.

FAULT_SECONDS sets the length and FAULT_SEED the order of the faults. The `launch` fixture fails the test
on a crash, a leak or a secret in the log; a request without an answer times out.
"""

import contextlib
import json
import math
import os
import random
import signal
import ssl
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import jwt
import pytest

from harness.client import encode_request
from harness.crypto import new_key, pem, public_pem
from harness.faults import (FaultyFiles, FaultyLog, FaultyServer, FaultyTrustFile, FaultyVault,
                            FaultyVaultServer, relay_to)
from harness.limits import LIVEZ
from harness.log_relay import LogRelay
from harness.nvcf import ROLE
from harness.proxy import DISCOVERY_ROUTE, ISSUER, JWKS_ROUTE, KEYS_ROUTE, key_id, verify
from harness.standin import Gate, Server, hang
from harness.trust import Provider
from harness.wire import BUDGET_SPENDERS, TLS_1_3, Wire, late_continue, padded_mint, send_all

SECONDS = int(os.environ.get("FAULT_SECONDS", 60))
SEED = int(os.environ.get("FAULT_SEED", 1))
STEPS_A_SECOND = 6
CALLERS = 3  # for each proxy
PAUSE = 0.25  # between a caller's requests, on average
BURST_PAUSE = 3  # between two bursts, on average
CUT_OFF_SECONDS = 5  # for a removed issuer
PREFIX = "idp:"
COSTLY_KEYS = 16
SPARE_DESCRIPTORS = 24  # for the connections that libcurl keeps for reuse

BAD_TOKEN = {(401, "invalid_token"), (400, "invalid_request"), (401, "issuer_unresolved"),
             (503, "issuer_unresolved"), (503, "not_ready")}
OVERLOADED = {(503, "signer_unavailable")}  # also while the log is stalled
BAD_SIGNER = {(502, "signer_error")}


def new_issuer():
    """Its first keys are P-384, against each of which a token without a kid must be tried."""
    issuer = Provider()
    issuer.keys.clear()
    for _ in range(COSTLY_KEYS):
        issuer.add_key("ES384")
    rotate(issuer)
    return issuer


def rotate(issuer):
    """Besides the costly keys it publishes its three newest, and signs with any of those."""
    issuer.add_key("EdDSA")
    del issuer.keys[COSTLY_KEYS:-3]


def new_token(issuer, rng, subject=None, forged=False, **more):
    kid = rng.choice(issuer.keys[COSTLY_KEYS:])["kid"]
    key = new_key("EdDSA") if forged else issuer.private_keys[kid]
    return issuer.token({"kid": kid}, 600, key, sub=subject or new_subject(), **more)


def new_subject():
    return f"caller-{uuid.uuid4().hex}"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Scene:
    """The proxies, by signer, and the parts around them that can fail."""

    def __init__(self, directory, metadata, issuer, hung_issuers):
        self.rng = random.Random(SEED)
        self.directory = directory
        self.issuer = issuer
        self.servers = {"metadata": FaultyServer(metadata), "issuer": FaultyServer(issuer)}
        self.parts = list(self.servers.values())
        self.proxies = {}
        self.trust_files = {}
        self.tokens = defaultdict(list)  # every one that was received, by signer
        self.crowded_until = defaultdict(float)
        self._hung_url = hung_issuers.url

    def add_vault(self, name, server):
        self.servers[name] = FaultyVaultServer(server)
        self.parts.append(self.servers[name])

    def add_files(self, make, *names):
        paths = [self.directory / name for name in names]
        self.parts.append(FaultyFiles(make, *paths))
        self.parts[-1].repair(self.rng)
        return paths

    def add_tls(self, signer, authority):
        paths = self.add_files(lambda rng: [path.read_bytes() for path in authority.issue()],
                               f"{signer}-tls.crt", f"{signer}-tls.key")
        return dict(zip(["TLS_CERT_FILE", "TLS_KEY_FILE"], paths))

    def settings(self, signer, log, **grant):
        """What the proxies share. A changed issuer entry makes them resolve it anew, perhaps mid-fault."""
        prefix = {} if signer == "plugin" else {"subject_prefix": PREFIX}

        def trust(rng):
            url = self.issuer.url
            source = rng.choice([{}, {"discovery_url": url + DISCOVERY_ROUTE}, {"jwks_url": url + "/keys"}])
            entry = {"url": url, "audiences": ["token-issuer"], **source, **prefix,
                     "resolve": rng.choice(["required", "background", "on-demand"])}
            rule = {"issuer": url, "claims": {"sub": "caller-*"}, **grant}
            return [json.dumps({"issuers": [entry], "rules": [rule]})]
        path, relay = self.directory / f"trust-{signer}.json", LogRelay(log)
        self.trust_files[signer] = FaultyTrustFile(trust, path, self._hung_url)
        self.trust_files[signer].repair(self.rng)
        self.parts += [self.trust_files[signer], FaultyLog(relay)]
        return {"relay": relay, "LOG_FORMAT": "json",
                "TRUST_FILE": path, "SERVICE_METADATA_REFRESH": "1s", "SIGNER_GRACE": "2s",
                "RETRY_INITIAL": "100ms", "RETRY_MAX": "500ms",
                "ISSUER_RETRY_INITIAL": "100ms", "ISSUER_RETRY_MAX": "500ms"}

    def step(self):
        draw = self.rng.random()
        part = self.rng.choice([*self.parts, *self.servers.values()])
        if draw < 0.01:
            rotate(self.issuer)
        elif draw < 0.04:
            self.rng.choice(list(self.proxies.values())).send_signal(signal.SIGHUP)
        elif draw < 0.4:
            part.spoil(self.rng)
        else:
            part.repair(self.rng)


def start_key_signer(scene, key_proxy, authority):
    keys = deque(maxlen=12)

    def signing_keys(rng):
        keys.appendleft(pem(new_key(rng.choice(["ES256", "ES384", "EdDSA"]))))
        return [b"".join(keys)]
    [key_file] = scene.add_files(signing_keys, "keys.pem")
    proxy = key_proxy(SIGNING_KEY_FILE=key_file, **scene.add_tls("key", authority),
                      **scene.settings("key", "terminal", scopes=["admin"]))
    proxy.tls = authority.client_context()
    return proxy


def start_plugin_signer(scene, plugin_proxy, plugin, authority):
    def vault_token(rng):
        plugin.valid_tokens = {f"hvs.{uuid.uuid4().hex}"}
        return plugin.valid_tokens
    scene.add_vault("plugin", plugin)
    [token_file] = scene.add_files(vault_token, "agent-token")
    proxy = plugin_proxy(VAULT_TOKEN_FILE=token_file, **scene.add_tls("plugin", authority),
                         **scene.settings("plugin", "pipe", role=ROLE))
    proxy.tls = authority.client_context()
    return proxy


def start_transit_signer(scene, key_proxy, vault, relay):
    pod_key = new_key()
    vault.write("sys/mounts/transit", type="transit")
    vault.write("transit/keys/admin", type="ecdsa-p256")
    vault.write("sys/policies/acl/sign", policy='path "transit/*" { capabilities = ["read", "update"] }')
    vault.write("sys/auth/jwt", type="jwt")
    vault.write("auth/jwt/config", jwt_validation_pubkeys=[public_pem(pod_key).decode()])
    vault.write("auth/jwt/role/proxy", role_type="jwt", user_claim="sub", bound_subject="pod",
                token_policies=["sign"], token_ttl="10s", token_max_ttl="30s")
    scene.add_vault("transit", relay)
    scene.parts.append(FaultyVault(vault, "admin"))

    def pod_token(rng):
        now = int(time.time())
        return [jwt.encode({"sub": "pod", "iat": now, "exp": now + 3600}, pod_key, "ES256")]
    [jwt_file] = scene.add_files(pod_token, "pod-token")
    return key_proxy(SIGNING_KEY_FILE=None, TRANSIT_KEY="admin", VAULT_ADDR=relay.url, VAULT_AUTH_MOUNT="jwt",
                     VAULT_AUTH_ROLE="proxy", VAULT_AUTH_JWT_FILE=jwt_file,
                     **scene.settings("transit", "socket", scopes=["admin"]))


@pytest.fixture
def scene(tmp_path, own, own_vault, metadata, plugin, authority, key_proxy, plugin_proxy):
    scene = Scene(tmp_path, metadata, own(new_issuer()).up(), own(Server(hang)).up())
    relay = own(Server(relay_to(own_vault.up().port.number))).up()
    scene.proxies = {
        "key": start_key_signer(scene, key_proxy, authority).ready(),
        "plugin": start_plugin_signer(scene, plugin_proxy, plugin, authority).ready(),
        "transit": start_transit_signer(scene, key_proxy, own_vault, relay).ready(),
    }
    return scene


def token_request(rng, token, narrowed_in_query=False):
    """A request to one of the two routes, and the member of its reply that holds the token."""
    def query(*choices):
        return "?" + rng.choice(choices) if narrowed_in_query else ""
    if rng.random() < 0.5:
        target = KEYS_ROUTE + query("scopes=read", "audiences=a", "ttl=5m")
        return encode_request("POST", target, "", bearer(token)), "value"
    form = urlencode({"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": token,
                      "subject_token_type": "urn:ietf:params:oauth:token-type:jwt"})
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    target = "/token/exchange" + query("scope=read", "audience=a", "resource=a")
    return encode_request("POST", target, form, headers), "access_token"


class Caller:
    def __init__(self, scene, signer, plugin, number):
        self.signer = signer
        self.outcomes = Counter()
        self.slowest = 0
        self._scene = scene
        self._proxy = scene.proxies[signer]
        self._issuer = scene.issuer
        self._plugin_key = plugin.key.public_key()
        self._keys = {}
        self._rng = random.Random(f"{SEED} {signer} {number}")

    def run(self, stop):
        acts = {self.ask: 24, self._look: 3, self._walk_away: 1, self._forge: 1, self._show_bound_token: 1,
                self._narrow_in_query: 1, self._send_nul: 1}
        while not stop.wait(self._rng.uniform(0, 2 * PAUSE)):
            started = time.monotonic()
            try:
                self._rng.choices(list(acts), acts.values())[0]()
            except (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
                if started > self._scene.crowded_until[self.signer]:
                    raise
                self.outcomes["evicted by a crowd"] += 1

    def ask(self):
        subject, started = new_subject(), time.monotonic()
        request, member = token_request(self._rng, new_token(self._issuer, self._rng, subject))
        reply = self._send(request)
        if reply.status != 200:
            assert reply.refusal in BAD_TOKEN | OVERLOADED | (set() if self.signer == "key" else BAD_SIGNER)
            self.outcomes[reply.refusal[1]] += 1
            return False
        self._scene.tokens[self.signer].append(reply.json[member])
        empty_since = self._scene.trust_files[self.signer].empty_since
        assert not empty_since or started < empty_since + CUT_OFF_SECONDS, "a removed issuer is still trusted"
        self._verify(reply.json[member], PREFIX + subject)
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
        self._be_refused("forgery", new_token(self._issuer, self._rng, forged=True))

    def _show_bound_token(self):
        self._be_refused("bound token", new_token(self._issuer, self._rng, cnf={"jkt": "x" * 43}))

    def _narrow_in_query(self):
        self._be_refused("query", new_token(self._issuer, self._rng), narrowed_in_query=True)

    def _be_refused(self, what, token, **options):
        reply = self._send(token_request(self._rng, token, **options)[0])
        assert reply.status != 200, f"a token for a {what}"
        assert reply.refusal in BAD_TOKEN | OVERLOADED
        self.outcomes[f"{what} refused"] += 1

    def _send_nul(self):
        headers = {**bearer(new_token(self._issuer, self._rng)), "X": "a\0b"}
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            assert self._send(encode_request("POST", KEYS_ROUTE, "", headers)).status == 400, "NUL was let in"
        self.outcomes["NUL refused"] += 1

    def _walk_away(self):
        request, _ = token_request(self._rng, new_token(self._issuer, self._rng, "caller-0"))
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


class Bursts:
    """One burst after another, each kind in turn, while the callers and the faults go on."""

    def __init__(self, scene, plugin):
        self.counts = Counter()
        self._scene = scene
        self._plugin = plugin
        self._rng = random.Random(f"{SEED} bursts")
        self._wires = []

    def run(self, stop):
        anyone = list(self._scene.proxies)
        kinds = {self._hang_ups: anyone, self._forgeries_without_kid: anyone, self._large_tokens: anyone,
                 self._client_hellos: ["key", "plugin"], self._unread_key_sets: ["key", "transit"],
                 self._late_write_with_memory_spent: ["plugin"]}
        while True:
            for burst in self._rng.sample(list(kinds), len(kinds)):
                if stop.wait(self._rng.uniform(0, 2 * BURST_PAUSE)):
                    return
                self._play(burst, self._rng.choice(kinds[burst]))

    def _play(self, burst, signer):
        try:
            burst(signer, random.Random(self._rng.random()))
        finally:
            for wire in self._wires:
                self._scene.tokens[signer] += wire.read().tokens
                wire.close()
            self._wires = []
        if self._scene.crowded_until[signer] == math.inf:
            # The proxy may have a backlog of the crowd's connections, and this one is behind them.
            self._scene.proxies[signer].wait_until(lambda: self._is_live(signer), "the crowd to be gone")
            self._scene.crowded_until[signer] = time.monotonic()
        self.counts[burst.__name__.strip("_")] += 1

    def _wire(self, signer, **options):
        proxy = self._scene.proxies[signer]
        return Wire(proxy.url, TLS_1_3 if proxy.tls else None, **options)

    def _is_live(self, signer):
        with contextlib.closing(self._wire(signer)) as wire:
            return wire.queue(LIVEZ).receive()

    def _crowd(self, signer, count, **options):
        self._scene.crowded_until[signer] = math.inf
        self._wires += [self._wire(signer, **options) for _ in range(count)]
        return self._wires[-count:]

    def _ask_at_once(self, signer, requests):
        """Returns the replies of those who were not evicted."""
        wires = self._crowd(signer, len(requests))
        for wire, request in zip(wires, requests):
            wire.queue(request)
        for wire in wires:
            wire.flush()
        return [reply for wire in wires if (reply := wire.receive())]

    def _hang_ups(self, signer, rng):
        for _ in range(100):
            self._scene.proxies[signer].send_signal(signal.SIGHUP)
            time.sleep(0.001)  # or the kernel would merge them

    def _forgeries_without_kid(self, signer, rng):
        claims = jwt.decode(new_token(self._scene.issuer, rng), options={"verify_signature": False})
        token = jwt.encode(claims, new_key("ES384"), "ES384")
        for reply in self._ask_at_once(signer, [token_request(rng, token)[0] for _ in range(100)]):
            assert reply.refusal in BAD_TOKEN | OVERLOADED

    def _large_tokens(self, signer, rng):
        tokens = [new_token(self._scene.issuer, rng, groups=[{}] * 1300) for _ in range(100)]
        for reply in self._ask_at_once(signer, [token_request(rng, token)[0] for token in tokens]):
            assert reply.status == 200 or reply.refusal in BAD_TOKEN | OVERLOADED | BAD_SIGNER

    def _client_hellos(self, signer, rng):
        wires = [wire.flush() for wire in self._crowd(signer, 500)]
        wires[-1].handshake()

    def _unread_key_sets(self, signer, rng):
        wires = self._crowd(signer, 200, narrow=True)
        send_all(wires, [encode_request("GET", JWKS_ROUTE) * 20] * len(wires))

    def _late_write_with_memory_spent(self, signer, rng):
        """What test_late_continue.py does, unless another fault gets in its way."""
        def credential():
            return bearer(new_token(self._scene.issuer, rng))
        crowd = [wire.queue(LIVEZ).flush() for wire in self._crowd(signer, len(BUDGET_SPENDERS))]
        [caller] = self._crowd(signer, 1, narrow=True)
        unread = caller.clog(encode_request("GET", "/metrics"))
        gate = self._plugin.on_sign = Gate(self._plugin.sign)
        try:
            late_continue(caller, credential())
            send_all(crowd, (padded_mint(size, credential()) for size in BUDGET_SPENDERS))
            for _ in range(unread):
                caller.receive()
        finally:
            gate.open()
        if (reply := caller.receive()) and reply.status == 100:  # there is none if the body came in time
            caller.receive()
        for wire in crowd:
            wire.receive(), wire.receive()


def descriptors(scene, signer):
    """Without the connections to Vault, of which a burst leaves a whole pool open."""
    pooled = scene.servers[signer].open_connections if signer in scene.servers else 0
    return len(os.listdir(f"/proc/{scene.proxies[signer].process.pid}/fd")) - pooled


def run_faults(scene, actors):
    stop = threading.Event()
    with ThreadPoolExecutor(len(actors)) as pool:
        running = [pool.submit(actor.run, stop) for actor in actors]
        for future in running:
            future.add_done_callback(lambda _: stop.set())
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


@pytest.mark.slow
def test_every_request_is_answered_and_every_token_is_logged_through_random_faults(scene, plugin):
    at_start = {signer: descriptors(scene, signer) for signer in scene.proxies}
    callers = [Caller(scene, signer, plugin, number) for signer in scene.proxies for number in range(CALLERS)]
    bursts = Bursts(scene, plugin)
    run_faults(scene, [*callers, bursts])

    bad_answers = {name: server.bad_answers for name, server in scene.servers.items()}
    print(f"seed {SEED}, {SECONDS} s, slowest answer {max(caller.slowest for caller in callers):.1f} s")
    print("bad answers given:", bad_answers)
    print("bursts:", dict(bursts.counts))
    assert all(bad_answers.values()), "a server's faults met no request"

    for part in scene.parts:
        part.repair(scene.rng)
    for signer, proxy in scene.proxies.items():
        outcomes = sum((caller.outcomes for caller in callers if caller.signer == signer), Counter())
        print(f"{signer}: {dict(outcomes)}")
        assert outcomes["verified"], "no token was issued between the faults"
        proxy.wait_until(Caller(scene, signer, plugin, CALLERS).ask, "a token, once all is repaired")
        proxy.ready().wait_until(lambda: descriptors(scene, signer) <= at_start[signer] + SPARE_DESCRIPTORS,
                                 "descriptors to be closed")
        print(f"{signer}: descriptors {at_start[signer]} to {descriptors(scene, signer)}")
        proxy.stop().assert_audited(scene.tokens[signer])
        print(f"{signer}: {len(scene.tokens[signer])} tokens received, each with one audit line")
