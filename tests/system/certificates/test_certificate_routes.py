"""GET /ca.pem, a guard's request for a certificate, and the routes on SECURE_ADDR."""

import re
import ssl
import subprocess
import time
from datetime import datetime, timezone

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding

from harness.inquiries import get_view, managed_keys
from harness.limits import metric
from harness.log_relay import LogRelay
from harness.services import CALLER, SERVICE, allow, host_of, service, strict_context, subject_of
from harness.support import replace_file
from harness.syscalls import traced
from harness.trust import FORM

ROUTE = "/services/NAMESPACE/NAME/certificate"
HOST = host_of(SERVICE)
KEY = ec.generate_private_key(ec.SECP256R1())


def request_for(key=KEY):
    """It asks for much that it must not get."""
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string("CN=other.example"))
    for extension in (x509.SubjectAlternativeName([x509.DNSName("other.example")]),
                      x509.BasicConstraints(True, None),
                      x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CLIENT_AUTH])):
        builder = builder.add_extension(extension, critical=True)
    digest = None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return builder.sign(key, digest).public_bytes(Encoding.PEM)


def ask(platform, body=request_for(), caller=SERVICE, name=SERVICE):
    headers = {"Authorization": f"Bearer {platform.identity(caller)}"} if caller else {}
    return (platform.secure or platform.issuer).request("POST", f"/services/{name}/certificate",
                                                        body=body, headers=headers)


def chain_of(reply):
    assert reply.status == 200, reply.body
    return [x509.load_pem_x509_certificate(block)
            for block in re.findall(rb"-----BEGIN .*?-----END CERTIFICATE-----", reply.body, re.S)]


def extension(certificate, kind):
    return certificate.extensions.get_extension_for_class(kind).value


def unix(moment):
    return moment.replace(tzinfo=timezone.utc).timestamp()


def key_id(ca_file):
    root = x509.load_pem_x509_certificate(ca_file.read_bytes())
    return extension(root, x509.SubjectKeyIdentifier).digest.hex()


def openssl_accepts(reply, ca_file, purpose="sslserver"):
    chain = replace_file(ca_file.with_name("chain.pem"), reply.body)
    return subprocess.run(["openssl", "verify", "-x509_strict", "-check_ss_sig", "-trusted", ca_file,
                           "-untrusted", chain, "-purpose", purpose, "-verify_hostname", HOST,
                           chain]).returncode == 0


@pytest.fixture
def issuer(platform):
    return platform.start_secure(service(allow(CALLER))).issuer


def test_a_guard_gets_its_own_name_whatever_it_asks_for(platform, issuer):
    reply = ask(platform)
    [leaf] = chain_of(reply)
    assert reply.headers["Content-Type"] == "application/pem-certificate-chain"
    assert leaf.public_key().public_numbers() == KEY.public_key().public_numbers()
    assert list(extension(leaf, x509.SubjectAlternativeName)) == [x509.DNSName(HOST)]
    assert list(extension(leaf, x509.ExtendedKeyUsage)) == [x509.ExtendedKeyUsageOID.SERVER_AUTH]
    assert not extension(leaf, x509.BasicConstraints).ca
    assert b"other.example" not in leaf.tbs_certificate_bytes
    start, end = unix(leaf.not_valid_before), unix(leaf.not_valid_after)
    assert end - start == 25 * 3600 and 3600 <= time.time() - start < 3660
    root = x509.load_pem_x509_certificate(platform.ca_file.read_bytes())
    root.public_key().verify(leaf.signature, leaf.tbs_certificate_bytes, ec.ECDSA(hashes.SHA256()))
    assert openssl_accepts(reply, platform.ca_file)
    assert not openssl_accepts(reply, platform.ca_file, "sslclient")


def test_each_certificate_is_one_line_and_is_counted(platform, issuer):
    leaves = [chain_of(ask(platform))[0] for _ in range(3)]
    own = x509.load_der_x509_certificate(platform.secure.certificate())
    lines = issuer.logs(msg="certificate issued")
    assert [int(line["serial"], 16) for line in lines] == [each.serial_number for each in [own, *leaves]]
    assert len({line["serial"] for line in lines}) == 4
    assert (lines[0]["route"], lines[0]["names"]) == ("listener", ["127.0.0.1"])
    line = lines[1]
    assert (line["route"], line["names"], line["service"]) == (ROUTE, [HOST], SERVICE)
    assert (line["caller"], line["ca"]) == (subject_of(SERVICE), key_id(platform.ca_file))
    assert datetime.strptime(line["expires_at"], "%Y-%m-%dT%H:%M:%SZ") == leaves[0].not_valid_after
    assert metric(issuer, "certificates_issued_total") == 3
    assert metric(issuer, "tokens_issued_total") == 0


def test_the_line_is_written_before_the_certificate_is_sent(platform, tmp_path):
    issuer = platform.start(service(), settings={"CA_STORE": tmp_path / "ca.json"}).issuer
    with traced(issuer, "write,writev") as calls:
        assert all(chain_of(ask(platform)) for _ in range(3))
    assert re.findall("certificate issued|200 OK", "".join(calls)) == ["certificate issued", "200 OK"] * 3


@pytest.mark.slow
def test_a_stalled_log_stops_certificates_and_not_views(platform):
    relay = LogRelay("pipe")
    issuer = platform.start(service(), settings={"CA_STORE": platform.ca_store, "relay": relay}).issuer
    assert chain_of(ask(platform))
    relay.stall()
    sent = 1
    while (reply := ask(platform)).status == 200 and sent < 100:
        sent += 1
    assert reply.status == 503 and "audit log" in reply.text
    assert get_view(issuer, platform.identity(SERVICE)).status == 200
    assert metric(issuer, "certificates_issued_total") == sent
    relay.resume()
    issuer.wait_until(lambda: len(issuer.logs(msg="certificate issued")) >= sent, "a line for each")


def test_only_a_guard_of_the_service_gets_one(platform, issuer):
    assert ask(platform, caller=None).refusal == (401, "invalid_token")
    assert ask(platform, caller=CALLER).refusal == (403, "not_a_guard")
    assert ask(platform, b"not even read", caller=CALLER).refusal == (403, "not_a_guard")
    assert ask(platform, name="finance/other").refusal == (404, "unknown_service")
    assert platform.secure.get(f"/services/{SERVICE}/certificate").refusal == (405, "method_not_allowed")
    platform.change(revoked=[{"claims": {"sub": subject_of(SERVICE)}}])
    assert ask(platform).refusal == (403, "not_a_guard")
    assert len(issuer.logs(msg="certificate refused")) == 5
    assert not issuer.logs(msg="certificate issued", route=ROUTE)


def test_a_guard_never_gets_a_name_of_the_issuer(platform):
    names = [SERVICE, "ops/any", "finance/other"]
    platform.start_secure(*(service(name=name) for name in names),
                          settings={"SECURE_NAMES": "127.0.0.1,Reports.FINANCE.svc,any.ops.svc."})
    for name in names[:2]:
        reply = ask(platform, caller=name, name=name)
        assert reply.refusal == (403, "name_not_allowed") and f"{host_of(name)} is" in reply.text
    assert chain_of(ask(platform, name=names[2]))


@pytest.mark.slow
def test_a_request_that_cannot_be_used_is_told_why(platform, issuer, tmp_path):
    good = request_for()
    der = x509.load_pem_x509_csr(good).public_bytes(Encoding.DER)

    def in_pem(data):
        return ssl.DER_cert_to_PEM_cert(data).replace("CERTIFICATE", "CERTIFICATE REQUEST").encode()
    spelled_out = subprocess.check_output(
        "openssl req -new -nodes -subj /CN=a -keyout key -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        "-pkeyopt ec_param_enc:explicit".split(), cwd=tmp_path)
    other_keys = [rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate(),
                  ec.generate_private_key(ec.SECP384R1()), ec.generate_private_key(ec.SECP256K1())]
    cases = {"not one PKCS #10 request": [b"", b"\0", der, good[:-40], good + good, good + b"more",
                                          in_pem(der + b"\0"), in_pem(der[:-1]),
                                          platform.ca_file.read_bytes()],
             "curve P-256": [spelled_out, *map(request_for, other_keys)],
             "not signed by its own key": [in_pem(der.replace(b"other", b"OTHER"))],
             "more than 8192 bytes": [good + b" " * 8192]}
    for cause, bodies in cases.items():
        for body in bodies:
            reply = ask(platform, body)
            assert reply.refusal == (400, "invalid_request") and cause in reply.text, body
    for body in (in_pem(der), good.strip(), good.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + good + b"\n \n"):
        assert chain_of(ask(platform, body))


def test_asking_too_often_costs_neither_the_view_nor_another_guard(platform):
    platform.start_secure(service(), settings={"RATE_LIMIT": 1})
    refused = next(reply for reply in (ask(platform) for _ in range(10)) if reply.status != 200)
    assert refused.refusal == (429, "rate_limited") and refused.headers["Retry-After"]
    assert get_view(platform.issuer, platform.identity(SERVICE)).status == 200
    assert chain_of(ask(platform, caller="finance/second"))


def test_without_a_ca_there_is_none_in_the_view(platform):
    issuer = platform.start(service()).issuer
    assert "ca" not in get_view(issuer, platform.identity(SERVICE)).json
    for reply in (issuer.get("/ca.pem"), ask(platform)):
        assert reply.refusal == (404, "not_found") and "CA_STORE" in reply.text


def test_until_the_ca_is_read_there_is_no_view(platform, key_proxy):
    platform.write(services=[service()])
    store = replace_file(platform.ca_store, "damaged")
    issuer = platform.issuer = key_proxy(**platform.settings, CA_STORE=store)
    issuer.wait_retries("ca")
    issuer.wait_until(lambda: platform.ask().status != 503, "the cluster's keys")
    for reply in (issuer.get("/ca.pem"), ask(platform), get_view(issuer, platform.identity(SERVICE))):
        assert reply.refusal == (503, "not_ready") and "the CA" in reply.text and reply.headers["Retry-After"]
    store.unlink()
    issuer.ready()
    assert get_view(issuer, platform.identity(SERVICE)).json["ca"] == key_id(platform.save_ca())


@pytest.mark.slow
def test_after_a_replacement_the_view_changes_and_both_roots_accept_the_chain(platform, tmp_path):
    issuer = platform.start_secure(service(), settings=managed_keys(tmp_path / "keys.json", "6s")).issuer
    identity = platform.identity(SERVICE)
    before, old_reply = get_view(issuer, identity), ask(platform)
    new_file = platform.replace_ca()
    after = get_view(issuer, identity, etag=before.headers["ETag"])
    assert before.json["ca"] == key_id(platform.ca_file) != key_id(new_file) == after.json["ca"]
    reply = ask(platform)
    assert len(chain_of(reply)) == 2
    assert openssl_accepts(reply, platform.ca_file) and openssl_accepts(reply, new_file)
    assert not openssl_accepts(old_reply, new_file)


@pytest.mark.parametrize("signer", ["key_proxy", "plugin_proxy"])
def test_the_secure_listener_admits_no_anonymous_caller(request, signer, platform):
    secure = platform.endpoint()
    proxy = request.getfixturevalue(signer)(CA_STORE=platform.ca_store, SECURE_ADDR=secure.address,
                                            SECURE_NAMES="127.0.0.1").ready()
    root = proxy.get("/ca.pem").body
    secure.tls = strict_context(replace_file(platform.ca_store.with_name("root.pem"), root))
    assert secure.get("/ca.pem").body == root and b"PRIVATE" not in root
    assert secure.get("/readyz").status == secure.get("/metrics").status == 200
    form = "grant_type=client_credentials"
    for target, body, headers in (("/v1/admin/keys", None, {}), ("/token", form, FORM),
                                  ("/token/exchange", form, FORM)):
        assert proxy.request("POST", target, body, headers).status == 200
        assert secure.request("POST", target, body=body, headers=headers).status == 401


def test_with_a_probe_listener_the_secure_one_keeps_to_the_main_routes(platform):
    issuer = platform.start_secure(service(), settings={"PROBE_ADDR": "127.0.0.1:0"}).issuer
    assert platform.secure.get("/statusz").status == platform.secure.get("/metrics").status == 404
    assert issuer.probe("/ca.pem").body == platform.ca_file.read_bytes()
    assert issuer.probe(f"/services/{SERVICE}/certificate").status == 404
