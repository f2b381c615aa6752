"""TLS 1.2 records that no library would send, which carry no request but cost CPU."""

import contextlib
import hmac
import itertools
import socket
import ssl
import struct
from urllib.parse import urlsplit

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.limits import dropped
from harness.support import PATIENCE

pytestmark = pytest.mark.libraries

HANDSHAKE, APPLICATION_DATA = 22, 23


@pytest.fixture
def proxy(key_proxy, authority):
    certificate, key = authority.issue()
    return key_proxy(PROBE_ADDR="127.0.0.1:0", TLS_CERT_FILE=certificate, TLS_KEY_FILE=key).ready()


@pytest.fixture
def session(proxy, authority, tmp_path, own):
    """A socket after its handshake, and a function that seals the next record (RFC 5246 6.3, RFC 5288)."""
    context = authority.client_context()
    context.maximum_version, context.keylog_filename = ssl.TLSVersion.TLSv1_2, tmp_path / "secrets"
    context.set_ciphers("ECDHE+AES128+AESGCM")
    incoming, outgoing, received = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
    tls = context.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
    sock = own(socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port), PATIENCE))
    while True:
        with contextlib.suppress(ssl.SSLWantReadError):
            tls.do_handshake()
            break
        sock.sendall(outgoing.read())
        received += (data := sock.recv(65536))
        incoming.write(data)
    client_random, master = map(bytes.fromhex, (tmp_path / "secrets").read_text().split()[-2:])
    chain = seed = b"key expansion" + received[11:43] + client_random
    keys = b""
    for _ in range(2):
        chain = hmac.digest(master, chain, "sha256")
        keys += hmac.digest(master, chain + seed, "sha256")
    cipher, numbers = AESGCM(keys[:16]), itertools.count(1)

    def seal(kind, data):
        number, start = struct.pack(">Q", next(numbers)), bytes([kind, 3, 3])
        sealed = cipher.encrypt(keys[32:36] + number, data, number + start + struct.pack(">H", len(data)))
        return start + struct.pack(">H", 8 + len(sealed)) + number + sealed
    return sock, seal


def test_attempts_to_renegotiate_end_the_connection(proxy, session):
    sock, seal = session
    sock.sendall(b"".join(seal(HANDSHAKE, b"\1\0\0\0" * 100) for _ in range(6)))
    proxy.wait_until(lambda: dropped(proxy, "tls") == 1, "the connection to be dropped")


@pytest.mark.slow
def test_a_backlog_of_empty_records_does_not_put_the_deadline_off(proxy, session):
    sock, seal = session
    sock.sendall(seal(APPLICATION_DATA, b"GET /"))

    def is_cut_off():
        try:
            sock.sendall(b"".join(seal(APPLICATION_DATA, b"" if n % 30 else b"a") for n in range(3000)))
        except ConnectionError:
            return True
    proxy.wait_until(is_cut_off, "the deadline")
    assert dropped(proxy, "timeout") == 1
