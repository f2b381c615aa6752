"""The binary under test: its log, its routes, and the checks made when it ends."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from functools import cached_property
from pathlib import Path

import jwt

from .client import Connection, encode_request
from .support import PATIENCE, ROOT, wait_for

BINARY = Path(os.environ.get("TOKEN_ISSUER_PROXY") or ROOT / "build/test/token-issuer-proxy").resolve()
ISSUER = "https://issuer.test"
KEYS_ROUTE = "/v1/admin/keys"
JWKS_ROUTE = "/.well-known/jwks.json"
DISCOVERY_ROUTE = "/.well-known/openid-configuration"
MINT = encode_request("POST", KEYS_ROUTE)

# Use this wherever a test needs a password; no log may ever contain it.
PASSWORD = "pw-7c1f-never-logged"

SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=99:detect_leaks=1:detect_stack_use_after_return=1",
    "UBSAN_OPTIONS": "exitcode=99:halt_on_error=1:print_stacktrace=1",
}
SANITIZER_REPORT = re.compile(r"(Address|Leak|UndefinedBehavior)Sanitizer|runtime error:")
SECRET = re.compile(rf"eyJ[\w-]+\.[\w-]+\.[\w-]+|hvs\.[\w-]+|{PASSWORD}")


class Proxy:
    """One process, which sees no environment but its settings. A setting of None is left out.

    It logs to a file, or with a LogRelay to something else that the relay copies to that file.
    """

    def __init__(self, log_path, arguments, settings, wrapper=(), relay=None):
        self.settings = {name: str(value) for name, value in settings.items() if value is not None}
        self.tls = None  # the SSLContext that requests to the main listener use
        self._log_path = log_path
        self._relay = relay
        self._exit_expected = False
        self._key_lines = self._read_key_lines()
        with open(log_path, "wb") as log, open(log_path.with_suffix(".out"), "wb") as out:
            self.process = subprocess.Popen(
                [*wrapper, BINARY, *map(str, arguments)], cwd=log_path.parent,
                env={**SANITIZER_OPTIONS, **self.settings},
                stdin=subprocess.DEVNULL, stdout=out, stderr=relay.inlet if relay else log,
            )
        if relay:
            relay.start(log_path)

    # What it wrote

    @property
    def stdout(self):
        return self._log_path.with_suffix(".out").read_text()

    @property
    def stderr(self):
        return self._log_path.read_text(errors="replace")

    def logs(self, **fields):
        """The log lines so far that have these values."""
        lines = [json.loads(line) for line in self.stderr.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if fields.items() <= line.items()]

    def wait_until(self, condition, what):
        """Like wait_for, but gives up as soon as the process has ended."""
        def check():
            running = self.running
            value = condition()
            assert value or running, f"exit {self.process.returncode} while waiting for {what}"
            return value
        return wait_for(check, what)

    def wait_log(self, containing="", **fields):
        def find():
            return [line for line in self.logs(**fields) if containing in json.dumps(line)]
        return self.wait_until(find, f"a log line with {containing!r} {fields}")[0]

    def retries(self, dependency):
        return [line for line in self.logs(dependency=dependency) if "next_delay" in line]

    def wait_retries(self, dependency, count=1):
        """Waits for that many failures beyond those logged so far, and returns them all."""
        wanted = len(self.retries(dependency)) + count
        self.wait_until(lambda: len(self.retries(dependency)) >= wanted, f"retries of {dependency}")
        return self.retries(dependency)

    def assert_audited(self, tokens):
        """Each of these tokens is a different one, and has exactly one line."""
        lines = Counter(line.get("jti") for line in self.logs(msg="token issued"))
        ids = [jwt.decode(token, options={"verify_signature": False})["jti"] for token in tokens]
        assert len(set(ids)) == len(ids), "a token was sent twice"
        assert not {jti: lines[jti] for jti in ids if lines[jti] != 1}, "tokens without exactly one line"

    # Talking to it

    def address(self, listener="main"):
        return self.wait_log(msg="listening", listener=listener)["address"]

    @cached_property
    def url(self):
        return self._loopback_url("main")

    @cached_property
    def probe_url(self):
        return self._loopback_url("probe") if self.settings.get("PROBE_ADDR") else self.url

    def _loopback_url(self, listener):
        host, _, port = self.address(listener).rpartition(":")
        return f"http://{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port}"

    def connect(self):
        return Connection(self.url, self.tls)

    def request(self, method, target, body=None, headers=None):
        with self.connect() as connection:
            return connection.request(method, target, body, headers)

    def get(self, target):
        return self.request("GET", target)

    def probe(self, target="/readyz"):
        """A GET on whichever listener has the probe routes."""
        with Connection(self.probe_url, None if self.settings.get("PROBE_ADDR") else self.tls) as connection:
            return connection.request("GET", target)

    def mint(self, body=None, headers=None):
        return self.request("POST", KEYS_ROUTE, body, headers)

    def ready(self):
        self.wait_until(lambda: self.probe().status == 200, "readiness")
        return self

    def unready(self):
        self.wait_until(lambda: self.probe().status == 503, "readiness to fail")
        return self

    def published_keys(self):
        return {key["kid"]: key for key in self.get(JWKS_ROUTE).json["keys"]}

    def verify(self, token):
        """The claims, once PyJWT has checked the token against the published keys."""
        return verify(token, self.published_keys(), self.settings.get("TOKEN_ISSUER"))

    # Its end

    @property
    def running(self):
        return self.process.poll() is None

    def send_signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)

    def exits(self, code):
        self._exit_expected = True
        assert self._wait() == code, self.stderr[-4000:]
        return self

    def _wait(self):
        code = self.process.wait(PATIENCE)
        if self._relay:
            self._relay.finish()
        return code

    def stop(self):
        self.send_signal()
        return self.exits(0)

    def finish(self):
        """Stops the process and makes the checks that every test shares."""
        try:
            if self._relay:
                self._relay.resume()
            if not self._exit_expected:
                assert self.running, f"unexpected exit {self.process.returncode}:\n{self.stderr[-4000:]}"
                # Before its first line it may not be handling signals yet.
                self.wait_until(lambda: self.stderr or self.settings.get("LOG_LEVEL"), "a first log line")
                self.stop()
        finally:
            self.process.kill()
            self._wait()
        output = self.stdout + self.stderr
        assert not SANITIZER_REPORT.search(output), output[-8000:]
        assert not SECRET.search(output), "a secret reached the log"
        assert not [line for line in self._key_lines | self._read_key_lines() if line in output]
        if self.logs(msg="listening"):
            for line in self.stderr.splitlines():
                assert {"time", "level", "msg"} <= json.loads(line).keys()

    def _read_key_lines(self):
        paths = [Path(self.settings.get(name, "")) for name in ("SIGNING_KEY_FILE", "TLS_KEY_FILE")]
        text = "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())
        return set(re.findall(r"[A-Za-z0-9+/]{64}", text))


def key_id(token):
    return jwt.get_unverified_header(token)["kid"]


def verify(token, keys, issuer):
    jwk = keys[key_id(token)]
    options = {"verify_aud": False, "require": ["exp", "iat", "nbf"]}
    return jwt.decode(token, jwt.PyJWK(jwk).key, [jwk["alg"]], options, issuer=issuer, leeway=1)
