"""An identity provider that tests control, the trust file that names it, and callers with its tokens."""

import json
import subprocess
import time
import uuid
from urllib.parse import urlencode

import jwt
from authlib.jose import JsonWebKey

from .crypto import new_key, public_pem
from .limits import metric
from .proxy import BINARY, DISCOVERY_ROUTE, SANITIZER_OPTIONS, SANITIZER_REPORT
from .standin import Server
from .support import PATIENCE, replace_file

AUDIENCE = "token-issuer"
EXCHANGE_ROUTE = "/token/exchange"
GRANT_TYPE = "urn:ietf:params:oauth:grant-type:token-exchange"
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}

# With these, only a request can cause another attempt while a test runs.
NO_RETRIES = {"ISSUER_RETRY_INITIAL": "5m", "ISSUER_RETRY_MAX": "5m"}
QUICK_RETRIES = {"ISSUER_RETRY_INITIAL": "20ms", "ISSUER_RETRY_MAX": "100ms"}


def without_none(fields):
    return {name: value for name, value in fields.items() if value is not None}


class Provider(Server):
    """Serves discovery and keys; PyJWT signs its tokens. Wherever it takes changes, None removes."""

    def __init__(self, tls=None):
        super().__init__(self.route, tls)
        self.issuer = self.url
        self.discovery = {}
        self.key_set_headers = {}
        self.on_keys = self.list_keys
        self.keys = []
        self.private_keys = {}  # by kid
        self.add_key()

    def add_key(self, algorithm="ES256", key=None, **changes):
        """Publishes a key, and signs with it from now on."""
        self.key = key or new_key(algorithm)
        self.algorithm, self.kid = algorithm, uuid.uuid4().hex
        self.private_keys[self.kid] = self.key
        kind = {"RS": "RSA", "PS": "RSA", "ES": "EC", "Ed": "OKP"}[algorithm[:2]]
        jwk = JsonWebKey.import_key(public_pem(self.key), {"kty": kind}).as_dict()
        self.keys.append(without_none({**jwk, "kid": self.kid, "alg": algorithm, **changes}))

    @property
    def key_fetches(self):
        return len([call for call in self.calls if call.target == "/keys"])

    def route(self, call):
        if call.target == "/keys":
            self.on_keys(call)
        elif call.target == DISCOVERY_ROUTE:
            document = {"issuer": self.issuer, "jwks_uri": self.url + "/keys", **self.discovery}
            call.reply(200, without_none(document))
        else:
            call.reply(404)

    def list_keys(self, call):
        call.reply(200, {"keys": self.keys}, self.key_set_headers)

    def token(self, header=None, lifetime=7200, key=None, **changes):
        claims = {"iss": self.issuer, "sub": "alice", "aud": AUDIENCE, "exp": int(time.time()) + lifetime}
        return self.sign(without_none({**claims, **changes}), header, key)

    def sign(self, claims, header=None, key=None):
        header = without_none({"kid": self.kid, **(header or {})})
        return jwt.encode(claims, key or self.key, self.algorithm, header)

    def entry(self, **changes):
        return without_none({"url": self.issuer, "audiences": [AUDIENCE], **changes})

    def rule(self, **changes):
        rule = {"issuer": self.issuer, "claims": {"sub": "alice"}, "scopes": ["read", "write"]}
        return without_none({**rule, **changes})


class Realms(Provider):
    """A provider under many issuer URLs, and a trust file for them.

    The last URL has all the keys and rules, and its last key and rule fit.
    """

    def __init__(self, issuers=1, rules=1, keys=1):
        super().__init__()
        self.urls = [f"{self.url}/{n}" for n in range(issuers)]
        self.issuer, self.kid, self.subject = self.urls[-1], f"key-{keys - 1}", f"team-{rules - 1}:job"
        self.keys = [{**self.keys[0], "kid": f"key-{n}"} for n in range(keys)]
        self.trust = json.dumps({
            "issuers": [self.entry(url=url, jwks_url=url + "/keys", subject_prefix=f"{n}:")
                        for n, url in enumerate(self.urls)],
            "rules": [self.rule(name=f"rule-{n}", claims={"sub": f"team-{n}:*"}, scopes=["read"])
                      for n in range(rules)],
        })

    def route(self, call):
        is_last = self.url + call.target == self.issuer + "/keys"
        call.reply(200, {"keys": self.keys if is_last else self.keys[:1]})

    def wait_resolved(self, proxy):
        proxy.wait_until(lambda: metric(proxy, "dependency_ready", kind="issuer") == len(self.urls),
                         "every issuer")
        return proxy.ready()

    def bearer(self, size=0, kid=None, **claims):
        """An Authorization header, whose token is padded with group names to about `size` bytes."""
        groups = [f"group-{n:021}" for n in range(max(size - 300, 0) // 40)]
        token = self.token({"kid": kid or self.kid}, **{"sub": self.subject, "groups": groups, **claims})
        return {"Authorization": f"Bearer {token}"}


class TrustFile:
    def __init__(self, path):
        self.path = path

    def write(self, issuers, rules):
        return replace_file(self.path, json.dumps({"issuers": issuers, "rules": rules}, indent=2))


def bearer(proxy, token, body=None):
    return proxy.mint(body, {"Authorization": f"Bearer {token}"})


def exchange_form(token, **changes):
    form = {"grant_type": GRANT_TYPE, "subject_token": token, "subject_token_type": TOKEN_TYPE + "jwt"}
    return urlencode(without_none({**form, **changes}), doseq=True)


def exchange(proxy, token, **changes):
    return proxy.request("POST", EXCHANGE_ROUTE, exchange_form(token, **changes), FORM)


def exchanged_claims(proxy, token, **changes):
    reply = exchange(proxy, token, **changes)
    assert reply.status == 200, reply.body
    return proxy.verify(reply.json["access_token"])


def resolved(proxy, *providers):
    for provider in providers:
        proxy.wait_log(level="INFO", msg="dependency ready", issuer=provider.issuer)
    return proxy.ready()


def issuer_states(proxy):
    dependencies = [each for each in proxy.probe("/statusz").json["dependencies"] if each["kind"] == "issuer"]
    states = {each["name"]: each for each in dependencies}
    assert len(states) == len(dependencies), "an issuer has two resolvers"
    return states


def ready_gauge(proxy, provider):
    return metric(proxy, "dependency_ready", kind="issuer", name=provider.issuer)


def explain(token, *arguments, **settings):
    """The exit code and the output of `explain`."""
    environment = {**SANITIZER_OPTIONS, **{name: str(value) for name, value in settings.items()}}
    result = subprocess.run([BINARY, "explain", *arguments], input=token, env=environment, timeout=PATIENCE,
                            text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert not SANITIZER_REPORT.search(result.stdout), result.stdout
    return result.returncode, result.stdout
