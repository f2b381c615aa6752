"""Runs us and each peer in turn, for several rounds, and prints the median of each figure."""

import argparse
import base64
import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from fleet_case import fleet
from gate_cases import gate, gate_million, gate_unseen
from guard_cases import encrypted, guard
from issuer_cases import client_credentials, scale_out
from rig import CLUSTER, MINT, Call, Rig, Round, Run, Server, form, free_port
from sidecar_case import sidecar


def figures_of(server: Server, run: Run) -> dict[str, float]:
    return {"tokens a second": run.rate, "CPU per token, us": run.cpu_us, "latency p50, ms": run.p50_ms,
            "latency p99, ms": run.p99_ms, "anonymous memory, MiB": server.mebibytes("RssAnon"),
            "resident memory, MiB": server.mebibytes("VmRSS")}


def plugin(rig: Rig) -> Round:
    """The plugin signer, with nginx standing in for Vault, beside nginx forwarding the same call."""
    scopes = ("register_function list_functions list_functions_details deploy_function update_function "
              "update_secrets delete_function manage_telemetries manage_registry_credentials "
              "cluster-management")
    claims = {"aud": ["ncp", "s:api"], "azp": "ncp", "exp": 1900043200, "iat": 1900000000, "nbf": 1900000000,
              "iss": "http://api.nvcf.svc.cluster.local", "jti": "j" * 22, "scopes": scopes.split(),
              "sub": "ncp"}
    token = jwt.encode(claims, ec.generate_private_key(ec.SECP256R1()), "ES256", {"kid": "k" * 27})
    reply = {"request_id": "r" * 36, "lease_id": "jwt/sign/admin-issuer-proxy/" + "l" * 24,
             "renewable": False, "lease_duration": 43200, "data": {"token": token}, "wrap_info": None,
             "warnings": None, "auth": None}
    vault = rig.nginx(f"location /v1/jwt/ {{ return 200 '{json.dumps(reply, separators=(',', ':'))}'; }} "
                      "location / { return 404; }").wait(Call("/v1/jwt/sign"))
    peer = rig.nginx("location / { proxy_pass http://vault/v1/jwt/sign/admin-issuer-proxy; proxy_method PUT; "
                     "proxy_set_body null; proxy_http_version 1.1; proxy_set_header Connection ''; "
                     "proxy_set_header X-Vault-Token token; proxy_set_header X-Vault-Request true; }",
                     f"upstream vault {{ server 127.0.0.1:{vault.port}; keepalive 64; "
                     "keepalive_requests 100000000; }").wait(MINT)
    ours = rig.proxy(VAULT_ADDR=vault.url, SIGN_PATH="jwt/sign",
                     VAULT_TOKEN_FILE=rig.file("token", "token")).wait(MINT)

    def measure() -> dict[str, float]:
        us, them = rig.load(ours, MINT), rig.load(peer, MINT)
        return {**figures_of(ours, us), "nginx: CPU per call, us": them.cpu_us,
                "RATIO our CPU to nginx's": us.cpu_us / them.cpu_us}
    return measure


def key(rig: Rig) -> Round:
    """The key signer with ES256, beside `openssl speed ecdsap256`."""
    ours = rig.key_proxy().wait(MINT)

    def measure() -> dict[str, float]:
        us = rig.load(ours, MINT)
        speed = subprocess.check_output(["openssl", "speed", "-mr", "-seconds", "1", "ecdsap256"],
                                        stderr=subprocess.DEVNULL, text=True)
        signatures = float(speed.partition("+F4:")[2].split(":")[2])
        return {**figures_of(ours, us), "openssl: signatures per CPU-second": signatures,
                "RATIO our tokens per CPU-second to that": 1e6 / us.cpu_us / signatures}
    return measure


def transit(rig: Rig) -> Round:
    """The transit signer with 64 callers and a real Vault, beside `vault proxy` and single signatures."""
    vault, peer_port = rig.vault(), free_port()
    root = {"X-Vault-Token": "root"}
    vault.send(Call("/v1/sys/mounts/transit", '{"type":"transit"}'), **root)
    vault.send(Call("/v1/transit/keys/bench", '{"type":"ecdsa-p256"}'), **root)
    token_file = rig.file("token", "root")
    ours = rig.proxy(VAULT_ADDR=vault.url, TRANSIT_KEY="bench", VAULT_TOKEN_FILE=token_file).wait(MINT)
    unsigned = json.loads(ours.send(MINT))["value"].rpartition(".")[0]
    sign = Call("/v1/transit/sign/bench", json.dumps(
        {"input": base64.b64encode(unsigned.encode()).decode(), "marshaling_algorithm": "jws"}))
    config = rig.file("proxy.hcl", f"""log_level = "warn"
        vault {{ address = "{vault.url}" }}
        auto_auth {{ method "token_file" {{ config = {{ token_file_path = "{token_file}" }} }} }}
        api_proxy {{ use_auto_auth_token = "force" }}
        listener "tcp" {{ address = "127.0.0.1:{peer_port}", tls_disable = true }}""")
    peer = rig.start(peer_port, ["vault", "proxy", f"-config={config}"], rig.plain_environment).wait(sign)

    def measure() -> dict[str, float]:
        us, them = rig.load(ours, MINT, 64), rig.load(peer, sign, 64)
        return {**figures_of(ours, us), "vault proxy: signatures a second": them.rate,
                "vault proxy: anonymous memory, MiB": peer.mebibytes("RssAnon"),
                "vault proxy: resident memory, MiB": peer.mebibytes("VmRSS"),
                "RATIO our rate to vault proxy's": us.rate / them.rate}
    return measure


def exchange(rig: Rig) -> Round:
    """Exchanging an RS256 token past 100 deny entries by the last of 1,000 rules, beside one rule alone."""
    issuer, token = rig.cluster_identity("system:serviceaccount:team-999:installer",
                                         **{"kubernetes.io": {"namespace": "team-999"}})
    call = form("/token/exchange", grant_type="urn:ietf:params:oauth:grant-type:token-exchange",
                subject_token_type="urn:ietf:params:oauth:token-type:jwt", subject_token=token)

    def with_rules(count: int, denied: int) -> Server:
        rules = [{"issuer": CLUSTER, "scopes": ["deploy"],
                  "claims": {"sub": f"system:serviceaccount:team-{team}:*",
                             "/kubernetes.io/namespace": f"team-{team}"}}
                 for team in range(1000 - count, 1000)]
        deny = [{"claims": {"sub": f"system:serviceaccount:sandbox-{team}:*"}} for team in range(denied)]
        trust = {"issuers": [issuer], "deny": deny, "rules": rules}
        return rig.key_proxy(TRUST_FILE=rig.file(f"trust-{count}.json", json.dumps(trust))).wait(call)
    many, one = with_rules(1000, 100), with_rules(1, 0)

    def measure() -> dict[str, float]:
        us, them = rig.load(many, call), rig.load(one, call)
        return {**figures_of(many, us), "one rule: tokens a second": them.rate,
                "one rule: CPU per token, us": them.cpu_us, "RATIO of the rates": us.rate / them.rate}
    return measure


def probes(rig: Rig) -> Round:
    """The key signer: from exec to the first token, and /livez while 32 callers saturate it."""
    saturated = rig.key_proxy().wait(MINT)

    def measure() -> dict[str, float]:
        started = time.monotonic()
        rig.key_proxy().wait(MINT)
        first_token = time.monotonic() - started
        with ThreadPoolExecutor() as pool:
            load = pool.submit(rig.load, saturated, MINT)
            livez = rig.load(saturated, Call("/livez", method="GET"), 1)
            load.result()
        return {"start to first token, ms": first_token * 1e3, "/livez p99, ms": livez.p99_ms}
    return measure


def million(rig: Rig) -> Round:
    """The key signer's memory over a million tokens."""
    ours = rig.key_proxy().wait(MINT)
    figures = {}
    tokens = 0
    for mark in (100_000, 500_000, 1_000_000):
        while tokens < mark:
            tokens += rig.load(ours, MINT).requests
        figures[f"anonymous memory past {mark:,} tokens, MiB"] = ours.mebibytes("RssAnon")
    return lambda: figures


CASES = (guard, encrypted, fleet, gate, client_credentials, sidecar, key, plugin, transit, scale_out,
         exchange, probes, gate_unseen, million, gate_million)


def main() -> None:
    cases = {case.__name__.replace("_", "-"): case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("cases", nargs="*", choices=[[], *cases], metavar="|".join(cases))
    arguments = parser.parse_args()
    for name in arguments.cases or cases:
        print(f"{name}: {cases[name].__doc__}", flush=True)
        with Rig(arguments.seconds) as rig:
            measure = cases[name](rig)
            rounds = [measure() for _ in range(arguments.rounds)]
        for figure in rounds[0]:
            values = [each[figure] for each in rounds]
            print(f"  {figure:72}{statistics.median(values):10.2f}   "
                  f"({min(values):.2f} to {max(values):.2f})", flush=True)


if __name__ == "__main__":
    main()
