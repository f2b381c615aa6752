"""Time and memory at the usual size and at ten times that, and /livez on a full listener.

After scripts/test has made the release build: /usr/bin/python3 tests/bench/scaling.py
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
os.environ.setdefault("TOKEN_ISSUER_PROXY", str(ROOT / "build/release/token-issuer-proxy"))
sys.path.insert(0, str(ROOT / "tests/system"))

from harness.crypto import Authority  # noqa: E402
from harness.limits import KIB, MIB, Crowd, client_hello, memory  # noqa: E402
from harness.proxy import KEYS_ROUTE, Proxy  # noqa: E402
from harness.support import replace_file  # noqa: E402
from harness.trust import Realms  # noqa: E402

SIZES = {"usual": (10, 100, 20, 1229), "ten times": (100, 1000, 200, 12 * KIB)}


@contextlib.contextmanager
def running(directory: Path, **settings: object) -> Iterator[Proxy]:
    base = {"LISTEN_ADDR": "127.0.0.1:0", "RATE_LIMIT": 0, "SHUTDOWN_TIMEOUT": "0s"}
    proxy = Proxy(directory / "proxy.log", ["--dev"], {**base, **settings})
    try:
        yield proxy
    finally:
        proxy.finish()


def cpu_ms(proxy: Proxy) -> float:
    """Time on a CPU, which other work on the machine disturbs less than the clock on the wall."""
    return int(Path(f"/proc/{proxy.process.pid}/schedstat").read_text().split()[0]) / 1e6


def cost_ms(proxy: Proxy, count: int, ask: Callable[[], int], status: int) -> float:
    """The median of five rounds, for one request."""
    rounds = []
    for _ in range(5):
        before = cpu_ms(proxy)
        assert {ask() for _ in range(count)} == {status}
        rounds.append((cpu_ms(proxy) - before) / count)
    return statistics.median(rounds)


def measure_size(directory: Path, issuers: int, rules: int, keys: int, token_size: int) -> dict[str, float]:
    with contextlib.closing(Realms(issuers, rules, keys).up()) as realms, \
            running(directory, TRUST_FILE=replace_file(directory / "trust.json", realms.trust)) as proxy:
        proxy.wait_until(lambda: sum("issuer" in line for line in proxy.logs(msg="dependency ready"))
                         == issuers, "every issuer")
        figures = {"start until all keys are in, CPU ms": cpu_ms(proxy)}
        with proxy.connect() as caller:
            def token_us(header: dict[str, str], status: int) -> float:
                return 1000 * cost_ms(
                    proxy, 300, lambda: caller.request("POST", KEYS_ROUTE, None, header).status, status)
            figures["token issued, CPU µs"] = token_us(realms.bearer(token_size), 200)
            figures["token over the limit refused, CPU µs"] = token_us(realms.bearer(25 * KIB), 401)
            figures["/metrics, CPU ms"] = cost_ms(
                proxy, 20, lambda: caller.request("GET", "/metrics").status, 200)
        figures["peak memory, MiB"] = memory(proxy) / MIB
        return figures


def measure_crowd(directory: Path, first_bytes: bytes, tls: bool) -> tuple[float, float, float]:
    """The slowest /livez behind 500 new connections, the CPU time for such a round, and the peak memory."""
    authority = Authority(directory)
    files = dict(zip(["TLS_CERT_FILE", "TLS_KEY_FILE"], authority.issue())) if tls else {}
    with running(directory, **files) as proxy, contextlib.ExitStack() as crowds:
        proxy.tls = authority.client_context() if tls else None
        waits = []
        for _ in range(20):
            for sock in crowds.enter_context(contextlib.closing(Crowd(proxy, 500))).sockets:
                with contextlib.suppress(ConnectionError):
                    sock.sendall(first_bytes)
            started = time.monotonic()
            assert proxy.get("/livez").status == 200
            waits.append(time.monotonic() - started)
        return 1000 * max(waits), cpu_ms(proxy) / len(waits), memory(proxy) / MIB


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        usual, large = (measure_size(directory, *size) for size in SIZES.values())
        print(f"{'':40}{'usual':>10}{'ten times':>10}{'ratio':>8}")
        for what in usual:
            print(f"{what:40}{usual[what]:10.1f}{large[what]:10.1f}{large[what] / usual[what]:8.1f}")
        print(f"\n{'10,000 connections':40}{'/livez ms':>10}{'CPU ms':>10}{'peak MiB':>10}")
        for what, first_bytes, tls in [("idle", b"", False), ("stalled in a request", b"GET /li", False),
                                       ("stalled in a TLS record", b"\x16", True),
                                       ("stalled after a ClientHello", client_hello(), True)]:
            slowest, cpu, peak = measure_crowd(directory, first_bytes, tls)
            print(f"{what:40}{slowest:10.1f}{cpu:10.1f}{peak:10.1f}")


if __name__ == "__main__":
    main()
