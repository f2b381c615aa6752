"""The release build against the largest trust files, and the files and key sets that they name."""

import base64
import itertools
import json
import os
import signal
import ssl
import string

import pytest

from harness.crypto import Authority
from harness.limits import KIB, MIB, Crowd, client_hello, cpu_seconds, memory, metric
from harness.standin import redirect
from harness.support import replace_file
from harness.trust import Provider, Realms, bearer, resolved

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("release_build")]

NAMES = ["".join(each) for each in itertools.product(string.ascii_letters, repeat=3)]
ISSUER = {"url": "i", "jwks_url": "http://127.0.0.1:1", "audiences": ["a"], "resolve": "on-demand"}


@pytest.fixture
def peak(record_property):
    def in_mib(proxy):
        record_property("peak_mib", round(memory(proxy) / MIB, 1))
        return memory(proxy) / MIB
    return in_mib


def rule(**changes):
    return {"issuer": "i", "claims": {"s": "a"}, "scopes": ["s"], **changes}


def load(proxy, path, document):
    """The log line of the reload."""
    def reloads():
        return proxy.logs(file=str(path))
    before = len(reloads())
    replace_file(path, json.dumps(document, separators=(",", ":")))
    return proxy.wait_until(lambda: reloads()[before:], "a reload")[0]


LARGEST = {
    "rules": (True, lambda: [rule(name=name, claims={name: name + "*"}) for name in NAMES[:10_000]]),
    "patterns": (True, lambda: [rule(claims={"s": [name + "-job" for name in NAMES[:99_000]]})]),
    "claims": (True, lambda: [rule(claims=dict.fromkeys(NAMES[:99_000], "a"))]),
    "scopes": (True, lambda: [rule(scopes=NAMES[:99_000])]),
    "empty rules": (False, lambda: [{}] * 99_000),
    "empty patterns": (False, lambda: [rule(claims={"s": [{}] * 99_000})]),
    "unknown keys": (False, lambda: [dict.fromkeys(NAMES[:99_000], {})]),
}


@pytest.mark.parametrize("shape", LARGEST)
def test_reloading_the_largest_files(key_proxy, trust_file, peak, shape):
    valid, rules = LARGEST[shape]
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [])).ready()
    for _ in range(3):
        line = load(proxy, trust_file.path, {"issuers": [ISSUER], "rules": rules()})
        assert ("error" not in line) == valid, line
    assert peak(proxy) < (28 if shape == "claims" else 23)


def test_a_burst_of_signals_costs_a_few_reloads(key_proxy, trust_file):
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [rule()] * 5000)).ready()
    for _ in range(100):
        proxy.send_signal(signal.SIGHUP)
        assert proxy.probe("/livez").status == 200  # so that the kernel cannot merge the signals
    assert 1 <= len(proxy.stop().logs(msg="file reloaded", file=str(trust_file.path))) <= 20


def test_a_signal_during_the_rest_is_not_lost(key_proxy, trust_file):
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [])).ready()
    for count in 1, 2, 3:
        proxy.send_signal(signal.SIGHUP)
        proxy.wait_until(lambda: len(proxy.logs(file=str(trust_file.path))) == count, "a reload")


def test_a_file_that_another_can_fix_is_tried_again(key_proxy, trust_file, authority, tmp_path):
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [])).ready()
    late = tmp_path / "late.pem"
    assert "error" in load(proxy, trust_file.path, {"issuers": [{**ISSUER, "ca_file": str(late)}]})
    replace_file(late, authority.file.read_text())
    proxy.wait_log(msg="file reloaded", file=str(trust_file.path))


def variants(authority, numbers, padding=0):
    """Certificates that differ in their names. Nobody checks the signature of a root."""
    file, _ = authority.issue(["Test CA 00000000", *["x" * 200] * padding])
    der = ssl.PEM_cert_to_DER_cert(file.read_text())
    at = der.index(b"Test CA 00000000") + len(b"Test CA ")
    return "".join(ssl.DER_cert_to_PEM_cert(der[:at] + b"%08d" % n + der[at + 8:]) for n in numbers)


def issuers_with(paths):
    return [{**ISSUER, "url": f"i{n}", "subject_prefix": f"{n}:", "ca_file": str(path)}
            for n, path in enumerate(paths)]


@pytest.mark.parametrize("files", ["one", "copies", "overlapping"])
def test_many_issuers_with_large_ca_files(key_proxy, trust_file, authority, own, tmp_path, peak, files):
    idp = own(Provider(authority.server_context())).up()
    common = variants(authority, range(400)) + authority.file.read_text()
    paths = [tmp_path / f"ca-{0 if files == 'one' else n}.pem" for n in range(255)]
    for n, path in enumerate(dict.fromkeys(paths)):
        path.write_text(common + variants(authority, [1000 + n] if files == "overlapping" else []))
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [])).ready()
    issuers = [*issuers_with(paths), idp.entry(subject_prefix="last:", ca_file=str(paths[-1]))]
    assert "error" not in load(proxy, trust_file.path, {"issuers": issuers, "rules": [idp.rule()]})
    assert bearer(resolved(proxy, idp), idp.token()).status == 200
    assert peak(proxy) < 36


def test_probes_are_answered_while_many_ca_files_load(key_proxy, trust_file, authority, tmp_path):
    paths = [tmp_path / f"ca-{n}.pem" for n in range(40)]
    template = variants(authority, range(4000)).split("-----END CERTIFICATE-----\n")
    for n, path in enumerate(paths):
        path.write_text("-----END CERTIFICATE-----\n".join([*template[n * 100:n * 100 + 100], ""]))
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [])).ready()
    trust_file.write(issuers_with(paths), [])
    costs = []

    def probe():
        before = cpu_seconds(proxy)
        assert proxy.probe("/livez").status == 200
        costs.append(cpu_seconds(proxy) - before)
        return proxy.logs(msg="file reloaded", file=str(trust_file.path))
    proxy.wait_until(probe, "the reload")
    assert max(costs) < 0.3


@pytest.mark.parametrize("source", ["jwks_uri", "redirect"])
def test_long_url_from_an_issuer_is_refused(trusting, idp, source):
    url = f"{idp.url}/keys#{'a' * 5000}"
    if source == "jwks_uri":
        idp.discovery = {"jwks_uri": url}
    else:
        idp.on_keys = redirect(url.replace("#", "?"))
    trusting(idp).wait_log("longer than 4096 bytes", level="ERROR")


def test_issuers_trust_only_their_own_file(key_proxy, trust_file, authority, own, tmp_path):
    first, second = (own(Provider(authority.server_context())).up() for _ in range(2))
    other = Authority(tmp_path).file
    path = trust_file.write([first.entry(subject_prefix="a:", ca_file=str(authority.file)),
                             second.entry(subject_prefix="b:", ca_file=str(other))], [])
    proxy = resolved(key_proxy(TRUST_FILE=path, ISSUER_RETRY_MAX="100ms"), first)
    proxy.wait_log("certificate", level="ERROR", issuer=second.issuer)
    replace_file(other, authority.file.read_text())
    resolved(proxy, second)


def test_ca_files_over_the_limit_are_refused(key_proxy, trust_file, authority, tmp_path, peak):
    paths = [tmp_path / f"ca-{n}.pem" for n in range(70)]
    for n, path in enumerate(paths):
        path.write_text(variants(authority, range(n * 10, n * 10 + 10), padding=340))
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [])).ready()
    assert "limit of 32 MiB" in load(proxy, trust_file.path, {"issuers": issuers_with(paths)})["error"]
    assert "error" not in load(proxy, trust_file.path, {"issuers": issuers_with(paths[30:])})
    assert peak(proxy) < 56


def test_a_ca_file_of_short_lines(key_proxy, trust_file, authority, tmp_path, peak):
    path = replace_file(tmp_path / "lines.pem", "#\n" * 500_000 + authority.file.read_text())
    assert peak(key_proxy(TRUST_FILE=trust_file.write(issuers_with([path]), [])).ready()) < 20


def test_the_most_issuers_with_the_most_keys(key_proxy, own, tmp_path, peak):
    """Ed25519 keys, which are the quickest to check, but for the one that signs."""
    realms = own(Realms(issuers=256))
    filler = {"kty": "OKP", "crv": "Ed25519", "x": realms.keys[0]["x"]}
    body = json.dumps({"keys": [{**filler, "kid": f"other-{n}"} for n in range(999)] + realms.keys})
    realms.behaviour = lambda call: call.reply(200, body)
    path = replace_file(tmp_path / "trust.json", realms.up().trust)
    proxy = realms.wait_resolved(key_proxy(TRUST_FILE=path))
    assert metric(proxy, "issuer_keys") == 256_000
    assert proxy.mint(headers=realms.bearer()).status == 200
    assert peak(proxy) < 64


@pytest.fixture
def over_the_limit(key_proxy, own, trust_file):
    """over_the_limit(**settings) returns a proxy whose key sets fill their 32 MiB, and its issuers."""
    def start(**settings):
        modulus = base64.urlsafe_b64encode(b"\xff" + os.urandom(1022) + b"\xff").decode()
        body = json.dumps({"keys": [{"kty": "RSA", "n": modulus, "e": "AQAB"}] * 700})
        realms = own(Realms(issuers=50))
        realms.behaviour = lambda call: call.reply(200, body)
        issuers = json.loads(realms.up().trust)["issuers"]
        proxy = key_proxy(TRUST_FILE=trust_file.write(issuers[:1], []), **settings).ready()
        for count in range(10, 51, 10):
            load(proxy, trust_file.path, {"issuers": issuers[:count]})
        proxy.wait_log("limit of 32 MiB", level="ERROR")
        return proxy, issuers
    return start


def admit_by_the_costliest_file(proxy, trust_file, issuers, idp, reloads):
    issuers = [*issuers, idp.entry(subject_prefix="p:")]
    rules = [idp.rule(), idp.rule(claims=dict.fromkeys(NAMES[:99_000], "a"))]
    for _ in range(reloads):
        assert "error" not in load(proxy, trust_file.path, {"issuers": issuers, "rules": rules})
    assert bearer(resolved(proxy, idp), idp.token()).status == 200


def test_key_sets_over_the_limit_leave_room_for_ordinary_ones(over_the_limit, idp, trust_file, peak):
    proxy, issuers = over_the_limit()
    admit_by_the_costliest_file(proxy, trust_file, issuers, idp, reloads=2)
    assert peak(proxy) < 64


@pytest.mark.parametrize("flood", ["handshakes", "headers"])
def test_key_sets_over_the_limit_in_a_tls_flood(over_the_limit, idp, trust_file, authority, own, peak, flood):
    certificate, key = authority.issue()
    proxy, issuers = over_the_limit(TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, PROBE_ADDR="127.0.0.1:0",
                                    SHUTDOWN_TIMEOUT="0s")
    proxy.tls = authority.client_context()
    if flood == "handshakes":
        own(Crowd(proxy, 1024)).send(client_hello())
    else:
        own(Crowd(proxy, 1024, proxy.tls)).send(b"POST / HTTP/1.1\r\nX: " + b"x" * 15 * KIB)
    admit_by_the_costliest_file(proxy, trust_file, issuers, idp, reloads=1)
    # Fragmentation moves the peak by 4 MiB, to just under 64. Mapped files cannot get a container killed.
    assert peak(proxy) - memory(proxy, "RssFile") / MIB < 56


def test_tokens_that_name_every_key(key_proxy, own, tmp_path, peak):
    realms = own(Realms(issuers=6, keys=1000))
    realms.behaviour = lambda call: call.reply(200, {"keys": realms.keys})
    path = replace_file(tmp_path / "trust.json", realms.up().trust)
    proxy = realms.wait_resolved(key_proxy(TRUST_FILE=path, RATE_LIMIT=0))
    with proxy.connect() as caller:
        for url, key in itertools.product(realms.urls, realms.keys):
            reply = caller.request("POST", "/v1/admin/keys", None, realms.bearer(kid=key["kid"], iss=url))
            assert reply.status == (200 if url == realms.urls[-1] else 403)
    assert peak(proxy) < 20


@pytest.mark.parametrize("padding", [[{}] * 19_900, [{"a": {"a": {"a": {"a": {}}}}}] * 3980],
                         ids=["flat", "deep"])
def test_a_reply_and_a_token_of_small_objects(trusting, idp, peak, padding):
    idp.discovery = {"padding": padding}
    proxy = resolved(trusting(idp), idp)
    assert bearer(proxy, idp.token(padding=[{}] * 4900)).status == 200
    assert peak(proxy) < 20
