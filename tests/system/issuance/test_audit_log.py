"""No token leaves without its line, whatever the log is and however it fails."""

import contextlib
import json
import os
import re
import resource
import socket
import subprocess
import tty

import pytest

from harness import proxy as harness
from harness.client import Connection, accepts_connections, encode_request
from harness.limits import Crowd, metric
from harness.proxy import KEYS_ROUTE, SANITIZER_OPTIONS
from harness.support import PATIENCE, replace_file, wait_for
from harness.trust import Realms

LOG_IS_DOWN = (503, "signer_unavailable")


def terminal():
    outlet, inlet = os.openpty()
    tty.setraw(inlet)
    return outlet, inlet


STREAMS = {
    "pipe": os.pipe,
    "socket": lambda: [end.detach() for end in socket.socketpair()],
    "terminal": terminal,
}


class Watched:
    """A proxy that logs to `inlet`, and one caller."""

    def __init__(self, port, inlet, wrapper=(), **settings):
        scopes = ",".join(f"scope-{number:04}" for number in range(100))
        self.process = subprocess.Popen(
            [*wrapper, harness.BINARY, "--dev"], stderr=inlet, stdout=subprocess.PIPE, text=True,
            env={**SANITIZER_OPTIONS, "LISTEN_ADDR": port.address, "RATE_LIMIT": "0", "LOG_FORMAT": "json",
                 "TOKEN_SCOPES": scopes, **settings})
        self.url = f"http://{port.address}"
        self.received = []
        self.refusals = 0
        wait_for(lambda: accepts_connections(self.url), "the listener")
        self.caller = Connection(self.url)

    def mint(self):
        reply = self.caller.request("POST", KEYS_ROUTE)
        if reply.status == 200:
            self.received.append(reply.json["id"])
        self.refusals += reply.status != 200
        return reply

    def mint_until_refused(self):
        """Short lines may still fit where a token's does not, so this goes on until the stream is full."""
        wait_for(lambda: any(self.mint().status != 200 for _ in range(100)), "a refusal")
        wait_for(lambda: all(self.mint().status != 200 and not self.is_ready() for _ in range(30)), "503s")

    def assert_log_is_down(self, cause):
        assert self.mint().refusal == LOG_IS_DOWN
        assert self.caller.request("GET", "/livez").status == 200
        report = self.caller.request("GET", "/readyz?verbose")
        assert report.status == 503 and re.search(rf"\[-\]log failed: .*{cause}", report.text)

    def is_ready(self):
        return self.caller.request("GET", "/readyz").status == 200

    def close(self):
        self.caller.close()
        self.process.kill()
        self.process.communicate()


class Reader:
    """Reads only when it is asked to."""

    def __init__(self, kind):
        self.outlet, self.inlet = STREAMS[kind]()
        os.set_blocking(self.outlet, False)
        self.data = b""

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.data += os.read(self.outlet, 1 << 20)
        return self

    def close(self):
        os.close(self.outlet)
        os.close(self.inlet)


def issued_in(log):
    lines = [json.loads(line) for line in log.split(b"\n")[:-1]]
    return [line["jti"] for line in lines if line["msg"] == "token issued"]


@pytest.fixture(params=STREAMS)
def reader(request, own):
    return own(Reader(request.param))


@pytest.mark.slow
def test_a_stalled_reader_stops_tokens_until_it_reads_again(reader, own, port):
    proxy = own(Watched(port, reader.inlet))
    proxy.mint_until_refused()
    proxy.assert_log_is_down("not being read")
    assert os.get_blocking(reader.inlet), "the stream was changed for those who share it"

    wait_for(lambda: reader.read() and proxy.is_ready(), "readiness")
    assert proxy.mint().token
    wait_for(lambda: set(issued_in(reader.read().data)) >= set(proxy.received), "every line")
    assert len(issued_in(reader.data)) <= len(proxy.received) + 1, "only a half-written line is not withdrawn"


@pytest.mark.slow
def test_a_killed_process_has_written_the_line_of_every_token(reader, own, port):
    proxy = own(Watched(port, reader.inlet))
    proxy.mint_until_refused()
    proxy.process.kill()
    proxy.process.wait()
    assert proxy.received and issued_in(reader.read().data) == proxy.received


@pytest.mark.slow
def test_a_stop_waits_for_the_reader(own, port):
    reader = own(Reader("pipe"))
    proxy = own(Watched(port, reader.inlet, SHUTDOWN_TIMEOUT="20s"))
    proxy.mint_until_refused()
    proxy.process.terminate()
    wait_for(lambda: not accepts_connections(proxy.url), "the listener to close")
    with pytest.raises(subprocess.TimeoutExpired):
        proxy.process.wait(1.5)
    wait_for(lambda: reader.read() and proxy.process.poll() is not None, "the exit")
    assert proxy.process.returncode == 0
    assert reader.read().data.count(b"token refused") == proxy.refusals and b"stopped" in reader.data


@pytest.mark.slow
def test_a_stop_that_cannot_drain_the_log_says_how_much_was_lost(own, port):
    reader = own(Reader("pipe"))
    proxy = own(Watched(port, reader.inlet, SHUTDOWN_TIMEOUT="0s"))
    proxy.mint_until_refused()
    proxy.process.terminate()
    assert proxy.process.wait(PATIENCE) == 1
    lost = int(re.search(r"(\d+) log lines were lost", proxy.process.stdout.read())[1])
    refusals_lost = proxy.refusals - reader.read().data.count(b"token refused")
    assert 30 <= refusals_lost < lost <= refusals_lost + 10, "the others are about readiness and the stop"


@pytest.mark.parametrize("redirection, cause", [
    ("2>/dev/full", "No space left"), ("2>&-", "Bad file descriptor"),
    ("<&- >&- 2>&-", "Bad file descriptor"),
])
def test_a_log_that_never_works_gives_no_token(own, port, redirection, cause):
    proxy = own(Watched(port, None, ["/bin/sh", "-c", f'exec "$@" {redirection}', "-"]))
    proxy.assert_log_is_down(cause)
    proxy.process.terminate()
    assert proxy.process.wait(PATIENCE) == 1


def test_a_reader_that_has_gone_gives_no_more_tokens(own, port):
    outlet, inlet = os.pipe()
    proxy = own(Watched(port, inlet))
    os.close(inlet)
    assert proxy.mint().token
    os.close(outlet)
    proxy.assert_log_is_down("Broken pipe")


def test_a_file_that_was_full_works_again_with_no_caller(own, port, tmp_path):
    with open(tmp_path / "log", "wb") as log:
        proxy = own(Watched(port, log))
    usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (10_000, usual[1]))
    proxy.mint_until_refused()
    proxy.assert_log_is_down("File too large")
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, usual)
    wait_for(proxy.is_ready, "readiness")
    assert proxy.mint().token
    assert set(issued_in((tmp_path / "log").read_bytes())) >= set(proxy.received)


@pytest.mark.slow
@pytest.mark.parametrize("size, count", [(600, 1000), (5000, 400)])
def test_no_line_is_dropped_while_the_log_takes_writes(key_proxy, own, tmp_path, size, count):
    realms = own(Realms()).up()
    proxy = realms.wait_resolved(key_proxy(TRUST_FILE=replace_file(tmp_path / "trust.json", realms.trust)))
    crowd = own(Crowd(proxy, count))
    for total in [count, 2 * count, 3 * count]:
        crowd.send(encode_request("POST", KEYS_ROUTE, headers=realms.bearer(sub="x" * size)))
        proxy.wait_until(lambda: metric(proxy, "refusals_total") == total, "every refusal")
    assert metric(proxy, "log_lines_dropped_total") == 0
    assert len(proxy.logs(decision="refused")) == 3 * count


def test_the_plugins_line_has_vaults_request_id(plugin_proxy):
    proxy = plugin_proxy().ready()
    reply = proxy.mint()
    assert proxy.wait_log(decision="issued")["request_id"] == reply.json["id"] != "unknown"
