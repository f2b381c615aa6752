"""The cases for a central issuer, whose callers are pods."""

import json
import os
import secrets
import shutil
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jwt

from rig import Call, Rig, Round, Server, form, free_port


def issuer(rig: Rig, trust_file: Path) -> Server:
    """As the chart runs it: with managed keys, which all replicas share."""
    return rig.proxy(KEY_STORE=rig.folder / "store.json", TRUST_FILE=trust_file)


def asking_with(secret: str) -> Call:
    return form("/token", grant_type="client_credentials", client_id="app", client_secret=secret,
                scope="read")


def check_issues(server: Server, secret: str, keys_path: str) -> None:
    """Each must do the same work: refuse a wrong secret, and answer the right one with an ES256 JWT."""
    token = json.loads(server.wait(asking_with(secret)).send(asking_with(secret)))["access_token"]
    keys = jwt.PyJWKSet.from_json(server.send(Call(keys_path, method="GET")).decode())
    key = keys[jwt.get_unverified_header(token)["kid"]].key
    if jwt.decode(token, key, ["ES256"], options={"verify_aud": False})["scope"] != "read":
        raise SystemExit(f"{server.process.args} granted another scope")
    try:
        server.send(asking_with(secret[:-8] + "A" * 8))
    except urllib.error.HTTPError as refusal:
        if refusal.code == 401:
            return
    raise SystemExit(f"{server.process.args} did not answer a wrong secret with 401")


def client_credentials(rig: Rig) -> Round:
    """ES256 tokens for a pod's RS256 token, beside oidc-provider's for a plain secret."""
    identity, trust_file = rig.pod_and_trust_file()
    ours = issuer(rig, trust_file)
    check_issues(ours, identity, "/.well-known/jwks.json")

    port, secret = free_port(), secrets.token_hex(16)
    (rig.folder / "node_modules").symlink_to(os.environ["NODE_PATH"])  # `import` does not look at NODE_PATH
    script = shutil.copy(Path(__file__).with_name("oidc_provider.mjs"), rig.folder)
    peer = rig.start(port, ["node", script],
                     {**rig.plain_environment, "NODE_ENV": "production", "PORT": str(port), "SECRET": secret})
    check_issues(peer, secret, "/jwks")
    for _ in range(10):  # its compiler needs this to reach full speed
        rig.load(peer, asking_with(secret))

    def measure() -> dict[str, float]:
        us, them = rig.load(ours, asking_with(identity)), rig.load(peer, asking_with(secret))
        return {"tokens a CPU-second": 1e6 / us.cpu_us, "latency p99, ms": us.p99_ms,
                "resident memory, MiB": ours.mebibytes("VmRSS"),
                "oidc-provider: tokens a CPU-second": 1e6 / them.cpu_us,
                "oidc-provider: latency p99, ms": them.p99_ms,
                "oidc-provider: resident memory, MiB": peer.mebibytes("VmRSS"),
                "RATIO of tokens a CPU-second": them.cpu_us / us.cpu_us}
    return measure


def scale_out(rig: Rig) -> Round:
    """One replica and two, which share a key store. Each has a core to itself and its own load generator."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise SystemExit("this case needs two cores")
    identity, trust_file = rig.pod_and_trust_file()
    call = asking_with(identity)
    replicas = {core: issuer(rig, trust_file).wait(call) for core in cores}
    for core, replica in replicas.items():
        os.sched_setaffinity(replica.process.pid, {core})

    def rate_on(core: int) -> float:
        os.sched_setaffinity(0, {core})  # of this thread, and so of the wrk that it starts
        return rig.load(replicas[core], call).rate

    def total(used: list[int]) -> float:
        with ThreadPoolExecutor() as threads:
            return sum(threads.map(rate_on, used))

    def measure() -> dict[str, float]:
        one, two = total(cores[:1]), total(cores)
        return {"one replica: tokens a second": one, "two replicas: tokens a second": two,
                "RATIO of the rates": two / one}
    return measure
