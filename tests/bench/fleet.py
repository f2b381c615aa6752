"""Simulated guards and callers. Each asks the issuer what the real one does, as often and on like
connections; the constants are those of proxy/traffic/view_keeper.c and of the default settings."""

import asyncio
import json
import random
import re
import socket
import ssl
import time
import urllib.parse
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

VIEW_S, CHECK_S, RENEWAL_S, TIMEOUT_S = 5, 60, 1800, 10
RETRY_INITIAL_S, RETRY_MAX_S = 1, 10
FORM = "Content-Type: application/x-www-form-urlencoded"


def with_jitter(seconds: float) -> float:
    return seconds * random.uniform(0.8, 1)


def backoff(failures: int, longest: float) -> float:
    return with_jitter(min(RETRY_INITIAL_S * 2 ** (failures - 1), longest))


@dataclass
class Attempt:
    """Its times are the wall clock's, like those in a real guard's log."""
    pod: str
    kind: str
    began: float
    ended: float
    ok: bool
    connected: bool = False


@dataclass
class Reply:
    status: int = 0
    head: str = ""
    body: bytes = b""


class Connection:
    """On a bare socket: asyncio's own TLS takes 256 KiB for each, and more CPU than the issuer does."""

    def __init__(self, tls: ssl.SSLContext, port: int) -> None:
        plain = socket.create_connection(("127.0.0.1", port), TIMEOUT_S)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.setblocking(False)
        self.socket = tls.wrap_socket(plain, server_hostname="127.0.0.1", do_handshake_on_connect=False)

    async def when_readable(self, step, *arguments):
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        while True:
            try:
                return step(*arguments)
            except ssl.SSLWantReadError:
                readable.clear()
            loop.add_reader(self.socket.fileno(), readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(self.socket.fileno())

    async def exchange(self, request: bytes) -> Reply:
        await self.when_readable(self.socket.do_handshake)
        self.socket.sendall(request)
        received = b""
        while more := await self.when_readable(self.socket.recv, 16384):
            received += more
            head, ended, body = received.partition(b"\r\n\r\n")
            length = re.search(rb"\nContent-Length: (\d+)", head)
            if ended and len(body) == (int(length[1]) if length else 0):
                return Reply(int(head.split()[1]), head.decode(), body)
        raise ConnectionResetError


class Fleet:
    def __init__(self, port: int, ca_file: str) -> None:
        self.port, self.tls = port, ssl.create_default_context(cafile=ca_file)
        self.attempts: list[Attempt] = []
        self.kept: dict[str, Connection] = {}

    def hang_up(self, pod: str) -> None:
        if pod in self.kept:
            self.kept.pop(pod).socket.close()

    async def ask(self, pod: str, path: str, headers: list[str], body: str = "") -> Reply:
        """Like libcurl, it goes on to a new connection if the kept one turns out to be closed."""
        lines = [f"{'POST' if body else 'GET'} {path} HTTP/1.1", f"Host: 127.0.0.1:{self.port}",
                 "User-Agent: token-issuer-proxy/0", "Accept: application/json", *headers,
                 *([f"Content-Length: {len(body)}"] if body else []), "", body]
        began, reply, is_new = time.time(), Reply(), False
        while not reply.status and not is_new:
            is_new = pod not in self.kept
            try:
                if is_new:
                    self.kept[pod] = Connection(self.tls, self.port)
                async with asyncio.timeout(began + TIMEOUT_S - time.time()):
                    reply = await self.kept[pod].exchange("\r\n".join(lines).encode())
            except OSError:
                self.hang_up(pod)
        self.attempts.append(
            Attempt(pod, path.rpartition("/")[2], began, time.time(), reply.status in (200, 304), is_new))
        return reply

    async def guard(self, pod: str, service: str, identity: str) -> None:
        shown, condition, failures, certified = [f"Authorization: Bearer {identity}"], [], 0, False
        request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(
            ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        while True:
            reply = await self.ask(pod, f"/services/{service}/view", shown + condition)
            failures = 0 if reply.status in (200, 304) else failures + 1
            if reply.status == 200:
                condition = ["If-None-Match: " + re.search(r"\nETag: (\S+)", reply.head)[1]]
            if reply.status >= 500:
                self.hang_up(pod)
            if not failures and not certified:
                certified = (await self.ask(pod, f"/services/{service}/certificate", [
                    *shown, "Content-Type: application/x-pem-file"], request.decode())).status == 200
            await asyncio.sleep(backoff(failures, VIEW_S) if failures else with_jitter(VIEW_S))

    async def post_once(self, pod: str, path: str, **fields: str) -> Reply:
        """A caller keeps no connection."""
        reply = await self.ask(pod, path, [FORM], urllib.parse.urlencode(fields))
        self.hang_up(pod)
        return reply

    async def token(self, pod: str, service: str, identity: str) -> str:
        failures = 0
        while (reply := await self.post_once(
                pod, "/token", grant_type="urn:ietf:params:oauth:grant-type:token-exchange",
                subject_token_type="urn:ietf:params:oauth:token-type:jwt", subject_token=identity,
                audience=f"svc://{service}")).status != 200:
            failures += 1
            await asyncio.sleep(backoff(failures, RETRY_MAX_S))
        return json.loads(reply.body)["access_token"]

    async def caller(self, pod: str, service: str, identity: str) -> None:
        """Its first check and renewal come at any point of their periods, as with pods of all ages."""
        token = await self.token(pod, service, identity)
        check_at, renew_at = (time.time() + random.random() * with_jitter(s) for s in (CHECK_S, RENEWAL_S))
        while True:
            await asyncio.sleep(min(check_at, renew_at) - time.time())
            if renew_at < check_at:
                token = await self.token(pod, service, identity)
                renew_at = time.time() + with_jitter(RENEWAL_S)
            elif b'"active":false' in (await self.post_once(pod, "/introspect", token=token)).body:
                raise SystemExit(f"the issuer disowned the token of {pod}")
            check_at = time.time() + with_jitter(CHECK_S)
