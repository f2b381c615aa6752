"""A private network with its own DNS, for tests that use host names, fixed ports or wildcard addresses."""

import ctypes
import os
import shutil
import socket
import subprocess
import threading

import pytest

CLONE_NEWNET = 0x40000000
NO_ERROR, SERVFAIL, NXDOMAIN, SILENCE = 0, 2, 3, None
TYPE_A = b"\0\1"
RECORD_HEAD = b"\xc0\x0c" + TYPE_A + b"\0\1\0\0\0\0\0\4"

libc = ctypes.CDLL(None, use_errno=True)


class PrivateNetwork:
    """Moves the calling thread, and so all that it starts, into a namespace that has only loopback.

    A program started behind `wrapper` resolves every name to `address`, unless `dns_outcome` says otherwise
    or the name has the label `silent_label`.
    """

    def __init__(self, directory):
        self._home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        if libc.unshare(CLONE_NEWNET) != 0:
            os.close(self._home)
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"cannot create a network namespace: {os.strerror(ctypes.get_errno())}; run as root")
        self.ip("link", "set", "lo", "up")

        (directory / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
        (directory / "nsswitch.conf").write_text("hosts: dns\n")
        script = 'for f in resolv nsswitch; do mount --bind "$0/$f.conf" /etc/$f.conf; done; exec "$@"'
        self.wrapper = [shutil.which("unshare"), "--mount", "/bin/sh", "-ec", script, str(directory)]

        self.dns_outcome = NO_ERROR
        self.address = "127.0.0.1"
        self.silent_label = None
        self.dns_queries = 0
        self._dns = socket.socket(type=socket.SOCK_DGRAM)
        self._dns.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)  # for hundreds of names at once
        self._dns.bind(("127.0.0.1", 53))
        self._resolver = threading.Thread(target=self._serve_dns, daemon=True)
        self._resolver.start()

    def mount(self, file, path):
        """A program started behind `wrapper` finds this file at that path."""
        self.wrapper += ["/bin/sh", "-ec", 'mount --bind "$0" "$1"; shift; exec "$@"', str(file), path]

    @staticmethod
    def ip(*arguments):
        program = shutil.which("ip", path=os.environ["PATH"] + ":/usr/sbin:/sbin")
        subprocess.run([program, *arguments], check=True)

    def close(self):
        self._dns.sendto(b"", self._dns.getsockname())
        self._resolver.join()
        self._dns.close()
        assert libc.setns(self._home, CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        os.close(self._home)

    def _serve_dns(self):
        while True:
            query, peer = self._dns.recvfrom(512)
            if not query:
                return
            silenced = self.silent_label and self.silent_label.encode() in query[12:]
            outcome = SILENCE if silenced else self.dns_outcome
            self.dns_queries += 1
            if outcome is not SILENCE:
                # RFC 1035 4.1: a header of 12 bytes, then the name, type and class.
                question = query[12:query.index(b"\0", 12) + 5]
                found = outcome == NO_ERROR and question[-4:-2] == TYPE_A
                header = query[:2] + bytes([0x81, 0x80 | outcome, 0, 1, 0, found, 0, 0, 0, 0])
                record = RECORD_HEAD + socket.inet_aton(self.address)
                self._dns.sendto(header + question + record * found, peer)
