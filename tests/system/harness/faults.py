"""Things that can be broken and repaired at random. Each has repair(rng) and spoil(rng)."""

import contextlib
import http.client
import json
import random
import time

from .standin import answer, hang, hang_up, reset, send_raw
from .support import PATIENCE, replace_file

# None of these is a URL, so a garbled document sends the proxy nowhere else.
JUNK = [None, True, -1, 0, 1e300, "", "x", [], [None], {}, {"x": []}]
SLOW_SECONDS = 3


def relay_to(port):
    """A behaviour that passes each request on to the Vault on that loopback port."""
    def behaviour(call):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as peer:
            peer.request(call.method, call.target, call.body, dict(call.headers))
            reply = peer.getresponse()
            call.reply(reply.status, reply.read())
    return behaviour


def garble(value, rng):
    """The JSON value with one part of it, at any depth, replaced by junk."""
    if not value or not isinstance(value, (dict, list)) or rng.random() < 0.1:
        return rng.choice(JUNK)
    place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[place] = garble(value[place], rng)
    return changed


def garbled(behaviour, rng):
    def garbling(call):
        send = call.reply

        def reply(status, body, headers=None):
            document = json.loads(body) if isinstance(body, (str, bytes)) else body
            send(status, json.dumps(garble(document, rng)), headers)
        call.reply = reply
        behaviour(call)
    return garbling


class FaultyServer:
    def __init__(self, server):
        self._server = server
        self._healthy = server.behaviour
        self._stopped = False
        self._fault = None
        self._used = set()
        self._silent = set()  # repairing does not bring these connections back
        self.bad_answers = 0
        server.behaviour = self._answer

    @property
    def open_connections(self):
        return sum(sock.fileno() >= 0 for sock in self._used.copy())

    def _answer(self, call):
        self._used.add(call.socket)
        fault = hang if call.socket in self._silent else self._fault
        self.bad_answers += bool(fault)
        (fault or self._healthy)(call)

    def repair(self, rng):
        self._fault = None
        if self._stopped:
            self._server.up()
            self._stopped = False

    def spoil(self, rng):
        self.repair(rng)
        draw = rng.random()
        if draw < 0.12:
            self._server.down()
            self._stopped = True
        elif draw < 0.2:
            self._silent = self._used.copy()
        else:
            self._fault = rng.choice(self._faults(rng))

    def _faults(self, rng):
        # Requests come in no fixed order, so they must not draw from the schedule's generator.
        garbling = garbled(self._healthy, random.Random(rng.random()))
        garbage = rng.choice([
            send_raw(rng.randbytes(200)), answer(200, rng.randbytes(200)), answer(200, b" " * 1_100_000),
            send_raw(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"data":'),
            send_raw(b'HTTP/1.1 200 OK\r\n\r\n{"keys":['),
        ])
        status = answer(rng.choice([204, 400, 403, 404, 412, 429, 500, 503]), {"errors": ["injected"]},
                        {"Retry-After": rng.choice([0, 1, "soon"])})
        return [hang, rng.choice([reset, hang_up]), garbage, garbling, status]


class FaultyVaultServer(FaultyServer):
    """A server that answers as Vault does, with the faults that only a Vault has."""

    def _faults(self, rng):
        dead_token = answer(403, {"errors": ["permission denied"]})  # OpenBao says no more than this
        return [*super()._faults(rng), dead_token, self._fail_mints_only, self._answer_slowly]

    def _fail_mints_only(self, call):
        (answer(400, {"errors": ["unknown role"]}) if "/sign/" in call.target else self._healthy)(call)

    def _answer_slowly(self, call):
        time.sleep(SLOW_SECONDS)
        self._healthy(call)


class FaultyLog:
    def __init__(self, relay):
        self._relay = relay

    def repair(self, rng):
        self._relay.resume()

    def spoil(self, rng):
        self._relay.stall()


class FaultyFiles:
    """Files that belong together. make(rng) returns new, good contents for each of them."""

    def __init__(self, make, *paths):
        self._make = make
        self._paths = paths

    def repair(self, rng):
        for path, content in zip(self._paths, self._make(rng)):
            replace_file(path, content)

    def spoil(self, rng):
        self.repair(rng)
        path = rng.choice(self._paths)
        content = rng.choice([None, b"", rng.randbytes(100), path.read_bytes()[:-10]])
        if content is None:
            path.unlink()
        else:
            replace_file(path, content)


class FaultyTrustFile(FaultyFiles):
    """It may also be valid and trust nobody, or list first many issuers at a URL that never answers."""

    def __init__(self, make, path, hung_url):
        super().__init__(make, path)
        self._hung_url = hung_url
        self.empty_since = None

    def repair(self, rng):
        self.empty_since = None
        super().repair(rng)

    def spoil(self, rng):
        rng.choice([super().spoil, self._trust_nobody, self._add_hung_issuers])(rng)

    def _trust_nobody(self, rng):
        replace_file(self._paths[0], json.dumps({"issuers": [], "rules": []}))
        self.empty_since = self.empty_since or time.monotonic()

    def _add_hung_issuers(self, rng):
        self.empty_since = None
        trust = json.loads(self._make(rng)[0])
        has_prefixes = "subject_prefix" in trust["issuers"][0]  # the plugin signer allows none
        for n in range(rng.choice([5, 200])):
            entry = {"url": f"{self._hung_url}/{n}", "audiences": ["x"], "resolve": "background"}
            trust["issuers"].insert(0, {**entry, "subject_prefix": f"hung-{n}:"} if has_prefixes else entry)
        replace_file(self._paths[0], json.dumps(trust))


class FaultyVault:
    """A real Vault with a Transit key and a JWT login, and what its operators may do to them."""

    def __init__(self, vault, key):
        self._vault = vault
        self._key_path = f"transit/keys/{key}"
        self._sealed = False
        self._version = 1

    def repair(self, rng):
        if self._sealed:
            self._vault.unseal()
            self._sealed = False

    def spoil(self, rng):
        self.repair(rng)
        rng.choice([self._seal, self._rotate, self._retire_old_versions, self._revoke_logins])()

    def _seal(self):
        self._vault.seal()
        self._sealed = True

    def _rotate(self):
        self._vault.write(f"{self._key_path}/rotate")
        self._version += 1

    def _retire_old_versions(self):
        self._rotate()
        self._vault.write(f"{self._key_path}/config", min_encryption_version=self._version)

    def _revoke_logins(self):
        self._vault.write("sys/leases/revoke-prefix/auth/jwt/login")
