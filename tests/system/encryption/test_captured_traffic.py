"""What someone sees who can read the network between a caller, a guard and the issuer."""

import os
import re
import socket

import pytest

from harness.guards import claims_of
from harness.namespace import CLONE_NEWNET, PrivateNetwork, libc
from harness.services import CALLER, SERVICE, Application, allow, service, subject_of
from harness.trust import AUDIENCE

pytestmark = [pytest.mark.slow, pytest.mark.private_network]

ISSUER, GUARD, CLIENT = "192.0.2.1", "192.0.2.2", "192.0.2.3"
ETH_P_ALL, SO_RCVBUFFORCE = 3, 33
JWT = re.compile(rb"eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}")
ip = PrivateNetwork.ip


class Host:
    """A network namespace on the test's bridge. What is started inside `with` belongs to it."""

    def __init__(self, name, address):
        self._home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        assert libc.unshare(CLONE_NEWNET) == 0
        self._own = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.__exit__()
        namespace = f"/proc/{os.getpid()}/fd/{self._own}"
        ip("link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", namespace)
        ip("link", "set", name, "master", "bridge0", "up")
        with self:
            ip("address", "add", f"{address}/24", "dev", "eth0")
            for link in "lo", "eth0":
                ip("link", "set", link, "up")
        self._tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        self._tap.bind((name, ETH_P_ALL))

    def __enter__(self):
        assert libc.setns(self._own, CLONE_NEWNET) == 0

    def __exit__(self, *_):
        assert libc.setns(self._home, CLONE_NEWNET) == 0

    def frames(self):
        """All that has entered or left it."""
        try:
            while True:
                yield self._tap.recv(1 << 17, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return

    def close(self):
        self._tap.close()
        os.close(self._own)
        os.close(self._home)


@pytest.fixture
def capture(platform, own):
    """capture(scheme) starts the three, makes a call, and returns the bytes of all frames between them."""
    ip("link", "add", "bridge0", "up", "type", "bridge")
    ip("address", "add", f"{ISSUER}/24", "dev", "bridge0")
    serving, calling = own(Host("serving", GUARD)), own(Host("calling", CLIENT))

    def run(scheme):
        policy = service(allow(CALLER))
        if scheme == "https":
            platform.start_secure(policy, settings={"SECURE_ADDR": f"{ISSUER}:8443", "SECURE_NAMES": ISSUER})
            to_issuer = {"ISSUER_URL": f"https://{ISSUER}:8443"}
        else:
            platform.start(policy, settings={"LISTEN_ADDR": f"{ISSUER}:8080"})
            to_issuer = {"ISSUER_URL": f"http://{ISSUER}:8080", "OAUTH_ALLOW_HTTP": "true"}
        with serving:
            application = own(Application()).up()
            platform.guard(application.url, GUARD_ADDR=f"{GUARD}:8080", **to_issuer)
        with calling:
            entry = {"url": f"{scheme}://{GUARD}:8080", "service": SERVICE,
                     "allow_http": scheme == "http" or None}
            (forward,) = platform.forwards([entry], **to_issuer)
            assert forward.get("/private-report").status == 200
        assert application.calls[0].headers["X-Auth-Subject"] == subject_of(CALLER)

        frames = [*serving.frames(), *calling.frames()]
        talked = {frozenset(map(socket.inet_ntoa, (frame[26:30], frame[30:34])))
                  for frame in frames if frame[12:14] == b"\x08\0" and len(frame) > 200}
        assert talked == set(map(frozenset, [(CLIENT, ISSUER), (GUARD, ISSUER), (CLIENT, GUARD)]))
        return b"\0".join(frames)
    return run


def test_it_holds_no_token_no_identity_and_no_request(capture):
    assert re.findall(JWT.pattern + rb"|serviceaccount|Bearer|private-report", capture("https")) == []


def test_over_plain_http_it_holds_them_all(capture):
    seen = capture("http")
    found = {(claims["sub"], str(claims["aud"])) for claims in map(claims_of, JWT.findall(seen))}
    assert found == {(subject_of(CALLER), AUDIENCE), (subject_of(SERVICE), AUDIENCE),
                     (subject_of(CALLER), str([f"svc://{SERVICE}"]))}
    assert b"private-report" in seen
