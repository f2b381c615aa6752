"""Two client certificates that name different callers never share an audit line's name, or a rate limit."""

from datetime import datetime, timedelta, timezone

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509 import NameOID

from harness.client import Connection
from harness.crypto import new_key, pem
from harness.proxy import KEYS_ROUTE
from harness.support import replace_file
from harness.trust import Realms

pytestmark = pytest.mark.libraries

CN, OU, ORG = NameOID.COMMON_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.ORGANIZATION_NAME
URI, DNS = x509.UniformResourceIdentifier, x509.DNSName


def name_of(parts):
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts])


class Issuing:
    """A CA that signs whatever names it is given."""

    def __init__(self, directory, name="CA"):
        self._directory, self._key, self._name = directory, new_key(), [(CN, name)]
        self.pem = self._sign(self._name, self._key, [x509.BasicConstraints(True, None)])

    def _sign(self, subject, key, extensions):
        builder = x509.CertificateBuilder(
            name_of(self._name), name_of(subject), key.public_key(), x509.random_serial_number(),
            datetime.now(timezone.utc) - timedelta(days=1),
            datetime.now(timezone.utc) + timedelta(days=1))
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def issue(self, subject, *others):
        key = new_key()
        certificate = self._sign(subject, key, [x509.SubjectAlternativeName(others)] if others else [])
        return replace_file(self._directory / "client.pem", certificate + pem(key))


@pytest.fixture
def cas(tmp_path):
    return Issuing(tmp_path), Issuing(tmp_path, "Other CA")


@pytest.fixture
def mutual(key_proxy, authority, cas, tmp_path):
    certificate, key = authority.issue()
    return lambda **settings: key_proxy(
        TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, PROBE_ADDR="127.0.0.1:0", RATE_LIMIT=1,
        TLS_CLIENT_CA_FILE=replace_file(tmp_path / "cas.pem", cas[0].pem + cas[1].pem), **settings).ready()


@pytest.fixture
def connect(authority, own):
    def start(proxy, client_file):
        context = authority.client_context()
        context.load_cert_chain(client_file)
        return own(Connection(proxy.url, context))
    return start


def use_up(caller):
    """How many tokens it got before a 429."""
    return next(n for n in range(100) if caller.request("POST", KEYS_ROUTE).status == 429)


def other_name(value):
    return x509.OtherName(x509.ObjectIdentifier("1.2.3.4"), b"\x0c\x01" + value)


LONG = [(OU, "u" * 60)] * 4
PAIRS = {
    "long subjects": ([LONG + [(CN, "a")]], [LONG + [(CN, "b")]]),
    "very long subjects": ([LONG * 9 + [(CN, "a")]], [LONG * 9 + [(CN, "b")]]),
    "one subject for all": ([[(ORG, "SPIRE")], URI("spiffe://x/a")], [[(ORG, "SPIRE")], URI("spiffe://x/b")]),
    "one host, two workloads": ([[(CN, "h")], DNS("h"), URI("spiffe://x/a")],
                                [[(CN, "h")], DNS("h"), URI("spiffe://x/b")]),
    "long alternative names": ([[], URI("spiffe://x/" + "p" * 300)], [[], URI("spiffe://x/" + "p" * 301)]),
    "second alternative names": ([[], DNS("h"), DNS("a")], [[], DNS("h"), DNS("b")]),
    "names that cannot be printed": ([[], other_name(b"a")], [[], other_name(b"b")]),
    "escapes": ([[(OU, "a\\"), (CN, "b")]], [[(OU, "a/CN=b")]]),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_different_names_have_different_lines_and_shares(mutual, connect, cas, pair):
    proxy = mutual()
    assert all(use_up(connect(proxy, cas[0].issue(*names))) >= 2 for names in PAIRS[pair])
    assert len({line["certificate"] for line in proxy.logs(decision="issued")}) == 2


def test_one_name_under_two_cas_is_two_callers(mutual, connect, cas):
    proxy = mutual()
    assert all(use_up(connect(proxy, ca.issue([(CN, "admin")]))) >= 2 for ca in cas)
    assert len({line["certificate_id"] for line in proxy.logs(decision="issued")}) == 2


def test_a_renewed_certificate_is_the_same_caller(mutual, connect, cas):
    proxy = mutual()
    for _ in range(2):
        assert connect(proxy, cas[0].issue([(CN, "h")], DNS("h"))).request("POST", KEYS_ROUTE).token
    [(name, _)] = {(line["certificate"], line["certificate_id"]) for line in proxy.logs(decision="issued")}
    assert name == "/CN=h"


def test_every_refusal_names_the_certificate_however_early(mutual, connect, cas, own, tmp_path):
    realms = own(Realms()).up()
    proxy = mutual(TRUST_FILE=replace_file(tmp_path / "trust.json", realms.trust))
    caller = connect(proxy, cas[0].issue([(CN, "alice")]))
    assert caller.request("POST", KEYS_ROUTE, "{", realms.bearer()).status == 400
    assert caller.request("POST", KEYS_ROUTE, None, {"Authorization": "Basic x"}).status == 401
    assert caller.request("POST", "/token/exchange", "x").status == 400
    proxy.wait_until(lambda: len(proxy.logs(decision="refused")) == 3, "the lines")
    assert [line.get("certificate") for line in proxy.logs(decision="refused")] == ["/CN=alice"] * 3
