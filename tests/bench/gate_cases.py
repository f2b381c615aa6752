"""The cases for /auth/NAME. The tokens come from proxies, so that we and the peer are shown the same ones."""

import json
import os
import re
import secrets
import urllib.error
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from rig import MINT, Call, Rig, Round, Run, Server, free_port

ASK = Call("/auth/reports", method="GET")
ASK_PEER = Call("/oauth2/auth", method="GET")
POOL_SIZE = 40_000  # five times the table, so each token is forgotten before its turn comes again


def gated(rig: Rig, algorithm: str, trusted: Server | None = None) -> Server:
    """An issuer with one gate, which admits its own tokens and those of `trusted`."""
    port = free_port()
    trust = {"gates": [{"name": "reports", "scopes": ["read"]}]}
    if trusted:
        trust["issuers"] = [{"url": trusted.url, "audiences": ["api"], "subject_prefix": "idp:"}]
        trust["rules"] = [{"issuer": trusted.url, "claims": {"scope": "read"}, "scopes": ["read"]}]
    return rig.key_proxy(algorithm, str(port), port=port, TOKEN_ISSUER=f"http://127.0.0.1:{port}",
                         ALLOW_ANONYMOUS="true", TOKEN_SCOPES="read",
                         TRUST_FILE=rig.file(f"trust-{port}.json", json.dumps(trust))
                         ).wait(MINT).wait(Call("/readyz", method="GET"))


def oauth2_proxy(rig: Rig, issuer: Server) -> Server:
    """Like a gate, it names the caller in its reply and logs no line for an admission."""
    port = free_port()
    return rig.start(port, [
        "oauth2-proxy", f"--http-address=127.0.0.1:{port}", "--provider=oidc",
        f"--oidc-issuer-url={issuer.url}", "--client-id=api", "--client-secret=unused",
        f"--cookie-secret={secrets.token_hex(16)}", "--email-domain=*", "--upstream=static://200",
        "--skip-jwt-bearer-tokens", "--set-xauthrequest", "--request-logging=false", "--auth-logging=false",
    ], {"PATH": os.environ["PATH"]}).wait(Call("/ping", method="GET"))


def mint(issuer: Server, count: int) -> list[str]:
    return [json.loads(body)["value"] for body in issuer.send_each(MINT, [None] * count)]


def check_judges(server: Server, call: Call, issuer: Server) -> None:
    """A server that admitted everything would be quick too."""
    token, other = mint(issuer, 2)
    server.send(call, Authorization=f"Bearer {token}")
    try:
        server.send(call, Authorization=f"Bearer {token.rpartition('.')[0]}.{other.rpartition('.')[2]}")
    except urllib.error.HTTPError as refusal:
        if refusal.code == 401:
            return
    raise SystemExit(f"{call.path} did not answer a wrong signature with 401")


def admissions(server: Server) -> Counter:
    metrics = server.send(Call("/metrics", method="GET")).decode()
    series = re.findall(r'^token_issuer_gate_admissions_total\{.*token="(\w+)"\} (\d+)$', metrics, re.M)
    return Counter({way: int(count) for way, count in series})


def beside_peer(rig: Rig, ours: Server, peer: Server, issuer: Server, tokens: list[str], way: str) -> Round:
    """Both servers under the same tokens, which our gate must admit in that way."""
    check_judges(ours, ASK, issuer)
    check_judges(peer, ASK_PEER, issuer)
    our_pool, peer_pool = rig.pool(tokens), rig.pool(tokens)

    def figures_of(name: str, server: Server, run: Run) -> dict[str, float]:
        return {f"{name}decisions a CPU-second": 1e6 / run.cpu_us, f"{name}latency p99, ms": run.p99_ms,
                f"{name}resident memory, MiB": server.mebibytes("VmRSS")}

    def measure() -> dict[str, float]:
        before = admissions(ours)
        us = rig.load(ours, ASK, pool=our_pool)
        counted = admissions(ours) - before
        if counted[way] < us.requests - 1:  # a token's first showing is never remembered
            raise SystemExit(f"{us.requests} admissions were to be {way}, but the gate counted {counted}")
        them = rig.load(peer, ASK_PEER, pool=peer_pool)
        return {**figures_of("", ours, us), **figures_of("oauth2-proxy: ", peer, them),
                "RATIO of decisions a CPU-second": them.cpu_us / us.cpu_us}
    return measure


def gate(rig: Rig) -> Round:
    """Gate decisions a CPU-second on one caller's RS256 token, beside oauth2-proxy's /oauth2/auth."""
    issuer = gated(rig, "RS256")
    return beside_peer(rig, gated(rig, "ES256", issuer), oauth2_proxy(rig, issuer), issuer, mint(issuer, 1),
                       "remembered")


def gate_unseen(rig: Rig) -> Round:
    """The same on tokens that the gate does not remember: its own, and a caller's."""
    rsa = gated(rig, "RS256")
    ec = gated(rig, "ES256", rsa)
    rsa_peer, ec_peer = oauth2_proxy(rig, rsa), oauth2_proxy(rig, ec)
    rsa_tokens = mint(rsa, POOL_SIZE)
    parts = {"own RS256": beside_peer(rig, rsa, rsa_peer, rsa, rsa_tokens, "issued"),
             "own ES256": beside_peer(rig, ec, ec_peer, ec, mint(ec, POOL_SIZE), "issued"),
             "caller's RS256": beside_peer(rig, ec, rsa_peer, rsa, rsa_tokens, "issued")}
    return lambda: {f"{name}: {figure}": value
                    for name, measure in parts.items() for figure, value in measure().items()}


def gate_million(rig: Rig) -> Round:
    """A gate's memory over a million distinct ES256 tokens, half its own and half a caller's."""
    issuer = gated(rig, "ES256")
    ours = gated(rig, "ES256", issuer)
    figures = {}
    shown, batch = 0, 5000
    with ThreadPoolExecutor() as threads:
        for mark in (50_000, 500_000, 1_000_000):
            while shown < mark:
                callers = threads.submit(mint, issuer, batch // 2)
                shown += len(ours.send_each(ASK, mint(ours, batch // 2) + callers.result()))
                for server in ours, issuer:
                    os.truncate(server.log, 0)
            if (counted := admissions(ours)) != Counter(issued=mark):
                raise SystemExit(f"{mark} tokens were to be distinct, but the gate counted {counted}")
            figures[f"resident memory after {mark:,} tokens, MiB"] = ours.mebibytes("VmRSS")
            figures[f"anonymous memory after {mark:,} tokens, MiB"] = ours.mebibytes("RssAnon")
    return lambda: figures
