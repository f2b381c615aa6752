"""One real issuer under a fleet of simulated guards and callers, with a few real guards to compare with."""

import bisect
import json
import os
import resource
import signal
import statistics
import subprocess
import time
import uuid
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from rig import BINARY, CLUSTER, Call, Rig, Round, Server, free_port

PODS_PER_SERVICE, SERVICES_PER_NAMESPACE, REAL_GUARDS = 4, 10, 8
START_S, STEADY_S, RECOVERY_S = 10, 15, 10
OUTAGE_S = 4  # the guards' first, second and third attempts then arrive together
ROOT_CERTIFICATE = Call("/ca.pem", method="GET")


@dataclass
class Attempt:
    """Its times are the wall clock's, like those in a real guard's log."""
    pod: str
    kind: str
    began: float
    ended: float
    ok: bool
    connected: bool = False


class Cluster:
    """An issuer with managed keys and a CA, as the chart sets it up, and the services of `size` guards."""

    def __init__(self, rig: Rig, size: int, settings: dict[str, int]) -> None:
        self.rig, self.key = rig, rsa.generate_private_key(65537, 2048)
        self.services = [f"team-{i // SERVICES_PER_NAMESPACE}/service-{i}"
                         for i in range(size // PODS_PER_SERVICE)]
        jwk = {**json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key())), "kid": "k"}
        trust = {"issuers": [{"url": CLUSTER, "audiences": ["token-issuer"],
                              "jwks_file": str(rig.file("keys.json", json.dumps({"keys": [jwk]}))),
                              "for_services": {"sub": "system:serviceaccount:*"}}],
                 "services": [{"name": name, "guards": [self.account(name, "guard")], "allow": [
                     {"subjects": [self.account(name, "caller")], "requests": ["GET /reports/*"]}]}
                     for name in self.services]}
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.settings = {"KEY_STORE": rig.folder / "store.json", "CA_STORE": rig.folder / "ca.json",
                         "SECURE_ADDR": f"127.0.0.1:{self.port}", "SECURE_NAMES": "127.0.0.1",
                         "TRUST_FILE": rig.file("trust.json", json.dumps(trust)), "TOKEN_ISSUER": self.url,
                         "RATE_LIMIT": 100, **settings}
        self.issuer = rig.proxy(**self.settings).wait(Call("/readyz", method="GET"))
        self.ca_file = str(rig.file("ca.pem", self.issuer.send(ROOT_CERTIFICATE).decode()))

    @staticmethod
    def account(service: str, role: str) -> str:
        return f"system:serviceaccount:{service.replace('/', ':')}-{role}"

    def identity(self, service: str, role: str) -> str:
        now = int(time.time())
        names = {part: {"name": f"{part}-name", "uid": str(uuid.uuid4())}
                 for part in ("node", "pod", "serviceaccount")}
        return jwt.encode({"iss": CLUSTER, "aud": ["token-issuer"], "sub": self.account(service, role),
                           "iat": now, "nbf": now, "exp": now + 3600, "jti": str(uuid.uuid4()),
                           "kubernetes.io": {"namespace": service.partition("/")[0], **names}},
                          self.key, "RS256", {"kid": "k"})

    def real_guard(self, service: str) -> Server:
        port = free_port()
        return self.rig.start(port, [BINARY], {
            "ISSUER_URL": self.url, "OAUTH_CA_FILE": self.ca_file, "LOG_LEVEL": "debug",
            "OAUTH_IDENTITY_FILE": str(self.rig.file(f"identity-{port}", self.identity(service, "guard"))),
            "GUARD_SERVICE": service, "GUARD_ADDR": f"127.0.0.1:{port}", "GUARD_UPSTREAM": self.issuer.url})


def logged_views(guard: Server, service: str) -> list[Attempt]:
    endings = {"dependency ready": True, "dependency refreshed": True, "dependency failing": False}
    lines = [line for line in map(json.loads, guard.log.read_text().splitlines())
             if line.get("dependency") == service and line["msg"] in endings]
    times = [datetime.fromisoformat(line["time"]).timestamp() for line in lines]
    return [Attempt(service, "view", at, at, endings[line["msg"]]) for line, at in zip(lines, times)]


def habits(views: list[Attempt], guards: int, restarted: float) -> dict[str, float]:
    """What real and simulated guards should agree on."""
    previous, failures, pauses, recovered = {}, {}, {0: [], 1: []}, {}
    for view in views:
        if view.pod in previous:
            pauses.setdefault(failures[view.pod], []).append(view.began - previous[view.pod].ended)
        previous[view.pod], failures[view.pod] = view, 0 if view.ok else failures.get(view.pod, 0) + 1
        if view.ok and view.ended > restarted:
            recovered.setdefault(view.pod, view.ended - restarted)
    if len(recovered) < guards:
        raise SystemExit(f"only {len(recovered)} of {guards} guards recovered from the restart")
    return {"mean pause after a view, s": statistics.mean(pauses[0]),
            "mean pause after one failure, s": statistics.mean(pauses[1]),
            "all have a view after the restart, s": max(recovered.values())}


def busiest_second(attempts: list[Attempt]) -> int:
    times = sorted(attempt.began for attempt in attempts)
    return max(bisect.bisect(times, at + 1) - i for i, at in enumerate(times))


def observe(cluster: Cluster, simulator: Path) -> dict[str, float]:
    rig, issuer = cluster.rig, cluster.issuer
    pods = [{"name": f"{service}-{role}-{i}", "role": role, "service": service,
             "identity": cluster.identity(service, role)}
            for service in cluster.services for role in ("guard", "caller") for i in range(PODS_PER_SERVICE)]
    plan = {"url": cluster.url, "ca": Path(cluster.ca_file).read_text(), "start": START_S, "pods": pods}
    size, real, record = len(pods) // 2, {}, rig.folder / "attempts"

    def cpu_ms_during(seconds: float) -> float:
        before = cluster.issuer.cpu_seconds()
        time.sleep(seconds)
        return 1000 * (cluster.issuer.cpu_seconds() - before)

    def between(first: float, last: float) -> list[Attempt]:
        return [attempt for attempt in attempts if first <= attempt.began < last]

    alone, start_ms = issuer.mebibytes("VmRSS"), 0
    with open(rig.file("plan.json", json.dumps(plan))) as given, open(record, "a") as output:
        simulation = rig.enter_context(subprocess.Popen([simulator], stdin=given, stdout=output))
    rig.callback(simulation.terminate)
    for service in cluster.services[:REAL_GUARDS]:
        real[service] = cluster.real_guard(service)
        start_ms += cpu_ms_during((START_S + 2) / REAL_GUARDS)
    settled = time.time()
    steady_ms = cpu_ms_during(STEADY_S)
    stopped, resident, peak = time.time(), issuer.mebibytes("VmRSS"), issuer.mebibytes("VmHWM")
    issuer.process.terminate()
    time.sleep(OUTAGE_S)
    issuer.process.wait()
    restarted, cluster.issuer = time.time(), rig.proxy(**cluster.settings)
    recovery_ms = [cpu_ms_during(1) for _ in range(RECOVERY_S)]
    simulation.terminate()
    if simulation.wait() != -signal.SIGTERM:
        raise SystemExit("the simulator failed")

    attempts = [Attempt(*json.loads(line)) for line in record.read_text().splitlines()]
    supplied = {each.pod for each in between(0, stopped) if each.ok and each.kind in ("certificate", "token")}
    if len(supplied) < len(pods):
        raise SystemExit(f"only {len(supplied)} of {len(pods)} pods got their certificate or token")
    steady, after = between(settled, stopped - 1), between(restarted, time.time())
    rate, views = len(steady) / (stopped - 1 - settled), [each for each in steady if each.kind == "view"]
    answered = min(each.ended for each in after if each.ok)
    kinds = {"simulated": habits([each for each in attempts if each.kind == "view"], size, restarted),
             "real": habits([view for name, guard in real.items() for view in logged_views(guard, name)],
                            REAL_GUARDS, restarted)}
    return {"CPU while all start, ms": start_ms, "requests a second": rate,
            "failed requests": sum(not each.ok for each in steady),
            "views on a new connection, %": 100 * statistics.mean(each.connected for each in views),
            "view p99, ms": 1000 * statistics.quantiles([v.ended - v.began for v in views], n=100)[98],
            "CPU, millicores": steady_ms / STEADY_S, "resident memory alone, MiB": alone,
            "resident memory, MiB": resident,
            "peak memory, restart included, MiB": max(peak, cluster.issuer.mebibytes("VmHWM")),
            "restart: failed requests once it answers": sum(not e.ok for e in after if e.began > answered),
            "restart: RATIO of the busiest second to the steady rate": busiest_second(after) / rate,
            "restart: CPU in the busiest second, millicores": max(recovery_ms),
            **{f"{kind}: {name}": value for kind, found in kinds.items() for name, value in found.items()}}


def fleet(rig: Rig) -> Round:
    """200 and 2,000 guards, and as many callers, at one issuer, which is then restarted. It runs once."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    figures, simulator = {}, rig.folder / "fleet"
    subprocess.run(["go", "build", "-o", simulator, Path(__file__).with_name("fleet.go")], check=True,
                   env={**os.environ, "CGO_ENABLED": "0"})
    for name, size, settings in (("200", 200, {}), ("2,000", 2000, {"MAX_CONNECTIONS": 4096}),
                                 ("2,000 in 1,024", 2000, {})):
        with Rig(rig.seconds) as own:
            found = observe(Cluster(own, size, settings), simulator)
        figures |= {f"{name}: {figure}": value for figure, value in found.items()}
    for figure in ("CPU, millicores", "resident memory, MiB"):
        figures[f"RATIO of 2,000 to 200: {figure}"] = figures[f"2,000: {figure}"] / figures[f"200: {figure}"]
    return lambda: figures
