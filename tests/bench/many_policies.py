"""The start, and the cost of one changed AccessPolicy, with 100 of them and with 10,000.

After scripts/test has made the release build: /usr/bin/python3 tests/bench/many_policies.py
"""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
os.environ.setdefault("TOKEN_ISSUER_PROXY", str(ROOT / "build/release/token-issuer-proxy"))
sys.path[:0] = [str(ROOT / "tests/system"), str(ROOT / "tests/system/access_policies")]

from harness.api_server import ApiServer  # noqa: E402
from harness.crypto import Authority  # noqa: E402
from harness.limits import MIB, memory  # noqa: E402
from harness.support import replace_file  # noqa: E402
from policy_rig import typical  # noqa: E402
from scaling import cpu_ms, running  # noqa: E402

CHANGES = 500


def measure(directory: Path, count: int) -> dict[str, float]:
    trust = replace_file(directory / "trust.json",
                         json.dumps({"issuers": [{"url": "in-cluster", "audiences": ["token-issuer"]}]}))
    with contextlib.closing(ApiServer(Authority(directory), directory).up()) as cluster:
        server = cluster.collection("accesspolicies")
        server.faults["patch"] = lambda call: call.reply(403)  # else the first statuses would be measured too
        for i in range(count):
            server.put(typical(i))
        started = time.monotonic()
        with running(directory, TRUST_FILE=trust, ACCESS_POLICIES="true", **cluster.settings) as proxy:
            proxy.ready()
            figures = {"start until ready, s": time.monotonic() - started,
                       "of which CPU, s": cpu_ms(proxy) / 1000}
            before = cpu_ms(proxy)
            for i in range(CHANGES):
                server.put(typical(i * 37 % count, 600 + i % 5 * 40))
                time.sleep(0.004)
            figures["one changed policy, CPU µs"] = 1000 * (cpu_ms(proxy) - before) / CHANGES
            figures["peak memory, MiB"] = memory(proxy) / MIB
            return figures


def main() -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        few, many = measure(Path(first), 100), measure(Path(second), 10000)
    print(f"{'policies':30}{100:10}{10000:10}")
    for what in few:
        print(f"{what:30}{few[what]:10.2f}{many[what]:10.2f}")


if __name__ == "__main__":
    main()
