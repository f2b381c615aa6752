"""The release build against the largest trust files, and the files and key sets that they name."""

import itertools
import json
import signal
import ssl
import string

import pytest

from harness.crypto import Authority
from harness.limits import KIB, MIB, memory, metric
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
    assert peak(proxy) < 32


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


def variants(authority, numbers):
    """Certificates that differ in their names. Nobody checks the signature of a root."""
    file, _ = authority.issue(["Test CA 00000000"])
    der = ssl.PEM_cert_to_DER_cert(file.read_text())
    at = der.index(b"Test CA 00000000") + len(b"Test CA ")
    return "".join(ssl.DER_cert_to_PEM_cert(der[:at] + b"%08d" % n + der[at + 8:]) for n in numbers)


def issuers_with(paths):
    return [{**ISSUER, "url": f"i{n}", "subject_prefix": f"{n}:", "ca_file": str(path)}
            for n, path in enumerate(paths)]


@pytest.mark.parametrize("copies", [1, 200])
def test_many_issuers_that_share_a_ca_bundle(key_proxy, trust_file, authority, own, tmp_path, peak, copies):
    idp = own(Provider(authority.server_context())).up()
    bundle = variants(authority, range(400)) + authority.file.read_text()
    paths = [str(replace_file(tmp_path / f"bundle-{n}.pem", bundle)) for n in range(copies)]
    issuers = [idp.entry(url=f"i{n}", jwks_url=idp.url + "/keys", subject_prefix=f"{n}:",
                         ca_file=paths[n % copies]) for n in range(200)]
    proxy = key_proxy(TRUST_FILE=trust_file.write([ISSUER], [])).ready()
    assert "error" not in load(proxy, trust_file.path, {"issuers": issuers})
    proxy.wait_until(lambda: metric(proxy, "dependency_ready", kind="issuer") == 200, "every issuer")
    assert peak(proxy) < 64


@pytest.mark.parametrize("size", [MIB - KIB, 2 * MIB - KIB, 100 * MIB])
@pytest.mark.parametrize("role", ["trust file", "ca_file", "jwks_file"])
def test_a_junk_file_of_any_size(key_proxy, trust_file, authority, tmp_path, peak, role, size):
    paths = {"ca_file": replace_file(tmp_path / "ca.pem", authority.file.read_text()),
             "jwks_file": tmp_path / "keys.json", "trust file": trust_file.path}
    from_file = {"url": "f", "audiences": ["a"], "jwks_file": str(paths["jwks_file"])}
    proxy = key_proxy(TRUST_FILE=trust_file.write([*issuers_with([paths["ca_file"]]), from_file], [])).ready()
    replace_file(paths[role], '{"deny":[' + "{}," * (size // 3) + "{}]}")
    proxy.wait_log("file not reloaded", file=str(paths[role]))
    paths[role].unlink()
    assert peak(proxy) < 64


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


def test_a_ca_file_of_short_lines(key_proxy, trust_file, authority, tmp_path, peak):
    path = replace_file(tmp_path / "lines.pem", "#\n" * 500_000 + authority.file.read_text())
    assert peak(key_proxy(TRUST_FILE=trust_file.write(issuers_with([path]), [])).ready()) < 20


def test_tokens_that_name_every_key(key_proxy, own, tmp_path, peak):
    realms = own(Realms(issuers=6, keys=1000))
    realms.behaviour = lambda call: call.reply(200, {"keys": realms.keys})
    path = replace_file(tmp_path / "trust.json", realms.up().trust)
    proxy = realms.wait_resolved(key_proxy(TRUST_FILE=path, RATE_LIMIT=0))
    with proxy.connect() as caller:
        for url, key in itertools.product(realms.urls, realms.keys):
            reply = caller.request("POST", "/v1/admin/keys", None, realms.bearer(kid=key["kid"], iss=url))
            assert reply.status == (200 if url == realms.urls[-1] else 403)
    assert peak(proxy) < 36


@pytest.mark.parametrize("padding", [[{}] * 19_900, [{"a": {"a": {"a": {"a": {}}}}}] * 3980],
                         ids=["flat", "deep"])
def test_a_reply_and_a_token_of_small_objects(trusting, idp, peak, padding):
    idp.discovery = {"padding": padding}
    proxy = resolved(trusting(idp), idp)
    assert bearer(proxy, idp.token(padding=[{}] * 4900)).status == 200
    assert peak(proxy) < 32
