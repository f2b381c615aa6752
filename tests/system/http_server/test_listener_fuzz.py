"""Random sequences of events on many connections, against the real listeners.

LISTENER_FUZZ_SEED chooses the events and LISTENER_FUZZ_ROUNDS how many rounds each proxy gets. The `launch`
fixture fails the test on a crash, a sanitizer's report or a leak.
"""

import contextlib
import os
import random
import signal
import socket
import time
from collections import Counter, deque
from dataclasses import dataclass

import pytest

from harness.client import encode_request
from harness.limits import LIVEZ, metric
from harness.proxy import JWKS_ROUTE, KEYS_ROUTE, MINT
from harness.standin import Gate
from harness.wire import BUDGET_SPENDERS, TLS_1_2, TLS_1_3, Wire, padded_mint, send_all

SEED = int(os.environ.get("LISTENER_FUZZ_SEED", 3))
ROUNDS = int(os.environ.get("LISTENER_FUZZ_ROUNDS", 4))
STEPS_A_ROUND = 150
CLIENTS = 24
FEW_CONNECTIONS = 12
TOLERATED_KEY_UPDATES = 2  # between two replies
END_OF_HEAD = b"\r\n\r\n"


@dataclass
class Request:
    data: bytes
    answers: dict  # for each status that it may get, something that the body then holds


EXPECT = {"Expect": "100-continue"}
SHED = {503: b'"signer_unavailable"'}
TOKEN = {200: b'"value"', **SHED}
NOT_FOUND = Request(encode_request("GET", "/nowhere"), {404: b'"not_found"'})
PROBES = [
    Request(LIVEZ, {200: b"OK"}),
    Request(encode_request("HEAD", "/livez"), {200: b""}),
    Request(encode_request("GET", "/readyz?verbose"), {200: b"[+]", 503: b"[-]"}),
    NOT_FOUND,
    Request(encode_request("POST", "/livez", "x" * 9000), {405: b'"method_not_allowed"'}),
    Request(encode_request("POST", "/nowhere", "x", EXPECT), {404: b'"not_found"'}),
]
METRICS = Request(encode_request("GET", "/metrics"), {200: b"token_issuer_"})
OTHERS = [
    Request(encode_request("GET", JWKS_ROUTE), {200: b'"keys"', 404: b'"not_found"'}),
    Request(encode_request("POST", KEYS_ROUTE, {"scopes": 1}), {400: b'"invalid_request"', **SHED}),
]
POST = b"POST /v1/admin/keys HTTP/1.1\r\nHost: x\r\n"
LAST_REQUESTS = [
    encode_request("POST", KEYS_ROUTE, "", {"Connection": "close"}),
    encode_request("CONNECT", "127.0.0.1:1"),
    encode_request("HEAD", "/livez", MINT),
    encode_request("GET", "/livez", None, {"X": "a\0b"}),
    encode_request("GET", "/livez", None, {"X": "x" * 40_000}),
    encode_request("POST", KEYS_ROUTE, "{}", {"Expect": "nothing"}),
    b"POST /v1/admin/keys HTTP/1.0\r\n\r\n",
    b"POST /v1/admin/keys HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    POST + b"Expect: 100-continue\r\nContent-Length: 70000\r\n\r\n",
    POST + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    POST + b"Transfer-Encoding: chunked\r\n\r\n" + b"0" * 300_000,
    MINT + LIVEZ * 8000,
]


def chunked(request, rng):
    head, _, body = request.partition(END_OF_HEAD)
    size = rng.randint(len(body) // 50 + 1, len(body))
    chunks = [body[at:at + size] for at in range(0, len(body), size)]
    return (head.rpartition(b"\r\n")[0] + b"\r\nTransfer-Encoding: chunked" + END_OF_HEAD +
            b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks) +
            rng.choice([b"0\r\n\r\n", b"0\r\nX-Trailer: x\r\n\r\n"]))


def random_mint(rng):
    expect = EXPECT if rng.random() < 0.6 else {}
    data = padded_mint(rng.choice([2, 6_000, 20_000, 20_000, 90_000]), expect)
    return Request(chunked(data, rng) if rng.random() < 0.3 else data, TOKEN)


class Client:
    """A connection and the replies that it is owed. Its public methods with `rng` are the events."""

    def __init__(self, url, tls, on_probe_listener=False, narrow=False):
        self.wire = Wire(url, tls, narrow)
        self.polite = True  # it has given the proxy no reason of its own to close it
        self.replies = 0
        self.history = []
        self._narrow = narrow
        self._on_probe_listener = on_probe_listener
        self._owed = deque()  # None stands for bytes after which any reply will do
        self._withheld = b""
        self._key_updates = 0

    @property
    def finished(self):
        """Nothing more can be sent on it: it has ended, or noise has spoilt its handshake."""
        return self.wire.ended or (self.wire.tls and not self.polite and not self.wire.session.established)

    def expect(self, request, withhold=0):
        """Returns the bytes to send now: the rest of the last request, and this one but for its end."""
        cut = len(request.data) - withhold
        data, self._withheld = self._withheld + request.data[:cut], request.data[cut:]
        self._owed.append(request)
        return data

    def _pause(self):
        """Lets the proxy see what was sent on its own. It may have stopped reading, so this is no wait."""
        for _ in range(10):
            if self.wire.taken_in():
                break
            time.sleep(0.001)

    def _choose(self, rng):
        if self._on_probe_listener:
            return rng.choice([*PROBES, METRICS])
        return random_mint(rng) if rng.random() < 0.7 else rng.choice(PROBES + OTHERS)

    def ask(self, rng):
        request = self._choose(rng)
        if rng.random() < 0.5:
            self.key_update(rng)
        self.wire.queue(self.expect(request, withhold=len(request.data.partition(END_OF_HEAD)[2])))
        if b"Expect" in request.data:
            self._pause()
        self.send_the_rest()

    def pipeline(self, rng):
        self.wire.queue(b"".join(self.expect(self._choose(rng)) for _ in range(rng.randint(2, 6)))).flush()

    def send_part_of_a_request(self, rng):
        request = self._choose(rng)
        self.wire.queue(self.expect(request, rng.choice([1, rng.randrange(len(request.data))]))).flush()

    def send_part_of_a_record(self, rng):
        self.wire.queue(self.expect(self._choose(rng))).flush(rng.choice([1, 4, 5, 50, 17_000]))

    def send_the_rest(self, rng=None):
        self.wire.queue(self._withheld).flush()
        self._withheld = b""

    def step_through_the_handshake(self, rng):
        self.wire.flush(rng.choice([1, 5, 9, 100, 1000])).read(rng.choice([0, 100, 5000]))

    def stop_reading(self, rng):
        if self._narrow and self.polite and not self._owed:
            request = METRICS if self._on_probe_listener else NOT_FOUND
            self._owed.extend([request] * self.wire.clog(request.data))

    def read(self, rng=None):
        self.wire.read(rng.choice([1, 100, 5000, 1 << 20]) if rng else 1 << 20)
        self._check_replies()

    def key_update(self, rng):
        if self.wire.tls == TLS_1_3 and self.polite:
            self.wire.key_update(rng.random() < 0.8).flush()
            self._key_updates += 1
            self.polite = self._key_updates <= TOLERATED_KEY_UPDATES

    def many_key_updates(self, rng):
        if self.wire.tls == TLS_1_3 and self.polite:
            for _ in range(rng.choice([5, 40, 500])):
                self.wire.key_update(rng.random() < 0.8)
            self.wire.flush()
            self.polite = False

    def _misbehave(self):
        self.polite = False
        self._owed.append(None)

    def send_a_last_request(self, rng):
        self.send_the_rest()
        self._misbehave()
        self.wire.queue(rng.choice(LAST_REQUESTS)).flush()

    def send_a_damaged_request(self, rng):
        self.send_the_rest()
        self._misbehave()
        data = bytearray(self._choose(rng).data)
        at = rng.randrange(min(len(data), 150))
        data[at:at + rng.randrange(3)] = rng.choice([b"", b"\0", b"\r", b"\n", b" ", b"-", rng.randbytes(9)])
        self.wire.queue(bytes(data)).flush()

    def send_noise(self, rng):
        """Beneath TLS, if there is any. The second kind announces a ClientHello of 128 KiB."""
        self._misbehave()
        if not self.wire.tls:
            self.send_the_rest()
        self.wire.flush().unsent += rng.choice([rng.randbytes(200), b"\x16\x03\x01\x40\x00\x01\x01\xff\xff"])
        self.wire.flush()

    def close_notify(self, rng):
        if self.wire.tls and not self.wire.handshake().ended:
            self.polite = False
            self.wire.session.close_notify()
            self.wire.flush()

    def half_close(self, rng):
        self.polite = False
        with contextlib.suppress(OSError):
            self.wire.flush().socket.shutdown(socket.SHUT_WR)

    def leave(self, rng):
        self.polite = False
        self.wire.close(with_reset=rng.random() < 0.7)

    def _check_replies(self):
        while self._owed and (request := self._owed[0]):
            reply = self.wire.next_reply(has_body=not request.data.startswith(b"HEAD"))
            if not reply:
                return
            if reply.status == 100:
                assert b"Expect" in request.data
                continue
            stopping = reply.status == 503 and b"stopping" in reply.body
            fits = reply.status in request.answers and request.answers[reply.status] in reply.body
            assert fits or stopping, f"{reply.status} {reply.body[:200]} answers {request.data[:100]}"
            self._owed.popleft()
            self.replies += 1
            if not self._owed:
                self._key_updates = 0
        assert self._owed or not self.wire.next_reply(), "a reply to no request"

    def collect(self):
        """Waits for all that a polite client is owed. Returns whether the proxy closed it instead."""
        def answered():
            self._check_replies()
            return not self._owed
        if not self.polite:
            return False
        return not self.wire.exchange_until(answered, f"replies, after {' '.join(self.history)}")


EVENTS = {
    Client.ask: 12, Client.pipeline: 2, Client.send_part_of_a_request: 2, Client.send_part_of_a_record: 2,
    Client.send_the_rest: 2, Client.step_through_the_handshake: 2, Client.stop_reading: 2, Client.read: 4,
    Client.key_update: 4, Client.many_key_updates: 1, Client.send_a_last_request: 2,
    Client.send_a_damaged_request: 1, Client.send_noise: 1, Client.close_notify: 1, Client.half_close: 1,
    Client.leave: 2,
}


class Fuzzer:
    def __init__(self, proxy, plugin, tls, roomy):
        self.tokens = []
        self.totals = Counter()
        self._proxy = proxy
        self._plugin = plugin
        self._versions = [TLS_1_2, TLS_1_3, TLS_1_3] if tls else [None]
        self._roomy = roomy
        self._gate = None
        self._clients = []
        self._slots = {}

    def _connect(self, rng, **options):
        if options.get("on_probe_listener"):
            self._clients.append(Client(self._proxy.probe_url, None, **options))
        else:
            self._clients.append(Client(self._proxy.url, rng.choice(self._versions), **options))
        return self._clients[-1]

    def _client_event(self, rng, events):
        slot, event = rng.randrange(CLIENTS), rng.choices(events, [EVENTS[each] for each in events])[0]
        if slot not in self._slots or self._slots[slot].finished:
            narrow = rng.random() < 0.6
            self._slots[slot] = self._connect(rng, on_probe_listener=slot % 6 == 0, narrow=narrow)
            if narrow and rng.random() < 0.9:
                self._slots[slot].stop_reading(rng)
        self._slots[slot].history.append(event.__name__)
        event(self._slots[slot], rng)

    def _hold_signer(self, rng):
        if not self._gate:
            self._gate = self._plugin.on_sign = Gate(self._plugin.sign)

    def _release_signer(self, rng=None):
        if self._gate:
            self._gate.open()
            self._gate = None

    def _reload(self, rng):
        self._proxy.send_signal(signal.SIGHUP)

    def _crowd(self, rng):
        """Spends the memory budget, or where there is no room for that, the connections."""
        sizes = BUDGET_SPENDERS if self._roomy else [2] * FEW_CONNECTIONS
        withhold = rng.choice([0, 0, 0, 1]) if self._gate else 1
        crowd = [self._connect(rng) for _ in sizes]
        wires = [client.wire.handshake().flush() for client in crowd]  # while there is still room for that
        requests = [Request(padded_mint(size), TOKEN) for size in sizes]
        send_all(wires, [client.expect(request, withhold) for client, request in zip(crowd, requests)])

    def _read_all(self, rng):
        for _ in range(20):  # a narrow connection gives a little at a time
            for client in self._slots.values():
                client.read()

    def _stop(self, rng):
        self._proxy.send_signal(rng.choice([signal.SIGTERM, signal.SIGINT]))

    def play(self, name, with_stop=False):
        """Each round leaves out some kinds of event, so that the others can build on one another."""
        rng = random.Random(name)
        events = [event for event in EVENTS if event is Client.ask or rng.random() < 0.5]
        steps = [lambda rng: self._client_event(rng, events)] * STEPS_A_ROUND
        for step, chance, earliest, latest in [
            (self._hold_signer, 0.9, 0, 0.1),
            (self._release_signer, 0.3, 0, 1),
            (self._hold_signer, 0.3, 0, 1),
            (self._reload, 0.5, 0, 1),
            (self._crowd, 0.6, 0.4, 1),
            (self._read_all, 0.8, 1, 1),
            (self._stop, with_stop, 0.5, 0.9),
        ]:
            if rng.random() < chance:
                steps.insert(round(rng.uniform(earliest, latest) * len(steps)), step)
        for number, step in enumerate(steps):
            step(random.Random(f"{name} {number}"))  # so that a race in one step does not change the others
        self.totals["events"] += len(steps)

    def settle(self):
        """Lets every polite client finish, closes all, and returns how many of those were cut off."""
        self._release_signer()
        for client in self._clients:
            if not client.finished:
                client.send_the_rest()
        cut_off = sum(client.collect() for client in self._clients)
        for client in self._clients:
            client.read()
            self.tokens += client.wire.tokens
            self.totals.update(connections=1, replies=client.replies)
        self.close()
        return cut_off

    def close(self):
        self._release_signer()
        for client in self._clients:
            client.wire.close()
        self._clients, self._slots = [], {}


def at_rest(proxy):
    """The one connection is that which asks."""
    return [metric(proxy, "connections", listener=name) for name in ("main", "probe")] == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("signer, transport, room", [
    ("plugin", "plain", "tight"), ("plugin", "plain", "roomy"), ("plugin", "tls", "tight"),
    ("plugin", "tls", "roomy"), ("key", "plain", "tight"), ("key", "tls", "roomy"),
])
def test_listeners_survive_random_events(request, plugin, authority, own, signer, transport, room):
    files = dict(zip(["TLS_CERT_FILE", "TLS_KEY_FILE"], authority.issue())) if transport == "tls" else {}
    start = request.getfixturevalue(f"{signer}_proxy")
    proxy = start(PROBE_ADDR="127.0.0.1:0", RATE_LIMIT=0, SHUTDOWN_TIMEOUT="1s", **files,
                  MAX_CONNECTIONS=FEW_CONNECTIONS if room == "tight" else None).ready()
    fuzzer = own(Fuzzer(proxy, plugin, transport == "tls", room == "roomy"))
    name = f"{SEED} {signer} {transport} {room}"

    for number in range(1, ROUNDS):
        print(f"seed {SEED}, round {number}")
        dropped = metric(proxy, "connections_dropped_total")
        fuzzer.play(f"{name} {number}")
        cut_off = fuzzer.settle()
        proxy.wait_until(lambda: at_rest(proxy), "every connection to be forgotten")
        assert cut_off <= metric(proxy, "connections_dropped_total") - dropped, "closed for no counted reason"

    fuzzer.play(f"{name} {ROUNDS}", with_stop=True)
    if random.Random(name).random() < 0.5:  # else the signer and the clients finish during the stop
        proxy.exits(0)
    fuzzer.settle()
    proxy.exits(0)
    print(f"{dict(fuzzer.totals)}, {len(fuzzer.tokens)} tokens")
    assert fuzzer.tokens
    proxy.assert_audited(fuzzer.tokens)
