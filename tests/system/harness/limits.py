"""What the tests of limits share with tests/bench/scaling.py: crowds, memory and metrics."""

import contextlib
import re
import resource
import select
import signal
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from .client import abort, encode_request
from .support import PATIENCE, ROOT, require_program

KIB = 1024
MIB = 1024 * KIB
LIVEZ = encode_request("GET", "/livez")
# The libraries' heap cannot be told from ours. With Debian 13's, an idle process has up to 190 KiB more.
NEWER_LIBRARIES_KIB = 0 if ssl.OPENSSL_VERSION_INFO < (3, 1) else 200
RELEASE_BINARY = ROOT / "build/release/token-issuer-proxy"


def memory(proxy, field="VmHWM"):
    """In bytes: the peak resident size, or another field of /proc/PID/status."""
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * KIB


def library_data(proxy):
    """In bytes: the anonymous memory that holds the shared libraries' own data, such as their relocations."""
    smaps = Path(f"/proc/{proxy.process.pid}/smaps").read_text()
    return sum(map(int, re.findall(r"\.so[.\d]*\n.*?^Anonymous: +(\d+) kB", smaps, re.M | re.S))) * KIB


def cpu_seconds(proxy):
    return int(Path(f"/proc/{proxy.process.pid}/schedstat").read_text().split()[0]) / 1e9


def metric(proxy, name, /, **labels):
    """The sum of the series that have these labels, of which there must be one."""
    series = re.findall(rf"^token_issuer_{name}(\{{.*\}})? (\S+)$", proxy.probe("/metrics").text, re.M)
    values = [float(value) for found, value in series
              if all(f'{label}="{wanted}"' in found for label, wanted in labels.items())]
    assert values, f"no {name} with {labels}"
    return sum(values)


def dropped(proxy, reason):
    return metric(proxy, "connections_dropped_total", listener="main", reason=reason)


def client_hello():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ecdh_curve("prime256v1")  # one that the proxy accepts, so that it does the work
    output = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname="localhost").do_handshake()
    return output.read()


class Crowd:
    """Connections that never read, to the main listener unless `url` names the other."""

    def __init__(self, proxy, count, tls=None, url=None):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._proxy = proxy
        self._address = urlsplit(url or proxy.url).hostname, urlsplit(url or proxy.url).port
        self.sockets = [self._connect(tls) for _ in range(count)]

    def _connect(self, tls):
        sock = socket.create_connection(self._address, PATIENCE)
        if tls:
            sock = tls.wrap_socket(sock, server_hostname=self._address[0], do_handshake_on_connect=False)
            # When memory is short, a handshake is the first to be evicted. closed() counts those too.
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
                sock.do_handshake()
                sock.sendall(LIVEZ)  # so many handshakes may outlast the time allowed for a first request
        return sock

    def send(self, data):
        """Sends what fits while the proxy is paused, so that it meets all of it in one turn of its loop."""
        self._wait_taken_in()
        self._proxy.send_signal(signal.SIGSTOP)
        try:
            for sock in self.sockets:
                sock.setblocking(False)
                with contextlib.suppress(OSError):
                    sock.send(data)
        finally:
            self._proxy.send_signal(signal.SIGCONT)
        self._wait_taken_in()
        return self

    def _wait_taken_in(self):
        command = [require_program("ss"), "-Htn", "state", "established", "state", "listening",
                   f"src {self._address[0]}:{self._address[1]}"]

        def queues_are_empty():
            lines = subprocess.check_output(command, text=True).splitlines()
            return all(line.split()[1] == "0" for line in lines)
        self._proxy.wait_until(queues_are_empty, "the proxy to take in all that was sent")

    def closed(self):
        """How many of them the proxy has closed."""
        return self._count(select.POLLRDHUP)

    def readable(self):
        """How many of them it has answered or closed."""
        return self._count(select.POLLIN)

    def _count(self, event):
        poller = select.poll()
        for sock in self.sockets:
            poller.register(sock, event)
        return len(poller.poll(0))

    def close(self):
        for sock in self.sockets:
            abort(sock)
