"""Signing with a key file, verified by PyJWT and by a real Vault."""

import re
import signal
import time

import jwt
import pytest
from authlib.jose import JsonWebKey
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, rsa

from harness.crypto import ALGORITHMS, new_key, pem, public_pem
from harness.nvcf import NVCF_ID, service
from harness.proxy import DISCOVERY_ROUTE, ISSUER, JWKS_ROUTE, MINT, PASSWORD, key_id, verify
from harness.support import mount_secret, replace_file

SIGNATURE_LENGTHS = {"ES256": 86, "ES384": 128, "ES512": 176, "EdDSA": 86, "RS256": 342}
TRADITIONAL = serialization.PrivateFormat.TraditionalOpenSSL


def thumbprint(key):
    return JsonWebKey.import_key(public_pem(key)).thumbprint()


def signing_key(proxy):
    return key_id(proxy.mint().token)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_algorithm_follows_the_key(key_proxy, key_file, algorithm):
    key = new_key(algorithm)
    replace_file(key_file, pem(key))
    proxy = key_proxy().ready()
    [(kid, jwk)] = proxy.published_keys().items()
    assert kid == JsonWebKey.import_key(jwk).thumbprint()
    assert (jwk["alg"], jwk["use"]) == (algorithm, "sig")
    assert jwk.keys() <= {"kty", "kid", "alg", "use", "crv", "x", "y", "n", "e"}

    for _ in range(20):
        token = proxy.mint().token
        assert jwt.get_unverified_header(token) == {"alg": algorithm, "kid": kid, "typ": "JWT"}
        assert re.fullmatch(rf"[\w-]+\.[\w-]+\.[\w-]{{{SIGNATURE_LENGTHS[algorithm]}}}", token)
        assert proxy.verify(token) == jwt.decode(token, key.public_key(), [algorithm], audience=NVCF_ID)


@pytest.mark.slow
def test_thousands_of_es256_tokens_verify(key_proxy):
    """About one signature in 128 has a short r or s, which must be padded."""
    proxy = key_proxy(RATE_LIMIT=0).ready()
    keys = proxy.published_keys()
    with proxy.connect() as caller:
        ids = {verify(caller.send(MINT).receive().token, keys, ISSUER)["jti"] for _ in range(3000)}
    assert len(ids) == 3000


def test_short_coordinate_is_padded_in_the_jwks(key_proxy, key_file):
    keys = (ec.derive_private_key(secret, ec.SECP256R1()) for secret in range(1, 10_000))
    key = next(key for key in keys if key.public_key().public_numbers().x < 2**248)
    replace_file(key_file, pem(key))
    [jwk] = key_proxy().ready().published_keys().values()
    assert (len(jwk["x"]), len(jwk["y"])) == (43, 43)


def test_default_claims(key_proxy):
    before = int(time.time())
    proxy = key_proxy().ready()
    claims = proxy.verify(proxy.mint().token)
    issued = claims["iat"]
    assert before <= issued <= time.time()
    assert claims == {
        "iss": ISSUER, "sub": "admin-issuer-proxy", "aud": [NVCF_ID], "iat": issued, "nbf": issued - 60,
        "exp": issued + 3600, "jti": claims["jti"], "scopes": ["admin"], "scope": "admin",
    }


@pytest.mark.parametrize("listed, expected", [(["a", "b"], ["a", "b"]), ([], ["api"]), (None, ["api"])])
def test_audience_is_the_services_audiences_else_its_id(key_proxy, metadata, listed, expected):
    metadata.services = [service("nvcf-api", "api", audience_service_ids=listed)]
    proxy = key_proxy().ready()
    assert proxy.verify(proxy.mint().token)["aud"] == expected


@pytest.fixture
def wide_proxy(key_proxy, metadata):
    metadata.services = [service("nvcf-api", "api", audience_service_ids=["a", "b"])]
    return key_proxy(TOKEN_SCOPES="read,write", TOKEN_TTL="1h30m").ready()


def test_body_narrows_the_grant(wide_proxy):
    whole = (["read", "write"], ["a", "b"], 5400)
    for body, expected in [
        (None, whole), ("", whole), ({}, whole), ({"ttl": "90m"}, whole),
        ({"scopes": ["write"]}, (["write"], ["a", "b"], 5400)),
        ({"audiences": ["b"]}, (["read", "write"], ["b"], 5400)),
        ({"scopes": ["read"], "audiences": ["a"], "ttl": "5m"}, (["read"], ["a"], 300)),
    ]:
        reply = wide_proxy.mint(body)
        claims = wide_proxy.verify(reply.token)
        assert (claims["scopes"], claims["aud"], claims["exp"] - claims["iat"]) == expected, body
        assert claims["scope"].split(" ") == claims["scopes"]
        assert reply.json["authorizations"]["policies"][0]["scopes"] == claims["scopes"]


def test_body_cannot_widen_the_grant(wide_proxy):
    for body in [{"scopes": ["read", "root"]}, {"scopes": ["rea"]}, {"scopes": ["READ"]}, {"scopes": ["*"]},
                 {"audiences": ["c"]}, {"ttl": "91m"}]:
        assert wide_proxy.mint(body).refusal == (403, "access_denied"), body


def test_error_in_the_body_yields_no_token(wide_proxy):
    for body in [
        {"scope": "read"}, {"Scopes": ["read"]}, {"scopes": "read"}, {"scopes": None}, {"scopes": []},
        {"scopes": [1]}, {"scopes": ["read\0x"]}, {"audiences": "a"}, {"audiences": []}, {"ttl": None},
        {"ttl": "soon"}, {"ttl": "0s"}, {"ttl": "-5m"}, {"ttl": True}, {"ttl": "9" * 30 + "h"},
        "[]", "null", "7", "{", "{}x", "{}\0", "{'ttl':\"5m\"}", "scopes=read", b'{"scopes":["\xff"]}',
        '{"scopes":["read"],"scopes":["read","write"]}', '{"ttl\\u0000x":"5m"}', "[" * 5000,
        ":", "{:", "{1:2}", '{"a" "b":1}', '{"ttl"::1}', '{"a"1:2}', "}", "]:",
    ]:
        assert wide_proxy.mint(body).refusal == (400, "invalid_request"), body
    assert not wide_proxy.logs(decision="issued")


@pytest.mark.parametrize("issuer", [ISSUER, ISSUER + "/", ISSUER + "/tenant"])
def test_discovery_document(key_proxy, issuer):
    proxy = key_proxy(TOKEN_ISSUER=issuer).ready()
    reply = proxy.request("GET", DISCOVERY_ROUTE, headers={"Host": "forged.test"})
    assert reply.headers.get_content_type() == "application/json"
    assert reply.json["issuer"] == proxy.verify(proxy.mint().token)["iss"] == issuer
    assert reply.json["jwks_uri"] == issuer.rstrip("/") + JWKS_ROUTE
    assert "ES256" in reply.json["id_token_signing_alg_values_supported"]


def test_keys_are_published_while_the_metadata_is_awaited(key_proxy, metadata):
    metadata.down()
    assert len(key_proxy().published_keys()) == 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_real_vault_accepts_a_token_through_discovery(key_proxy, key_file, vault, port, algorithm):
    replace_file(key_file, pem(new_key(algorithm)))
    issuer = f"http://{port.address}"
    proxy = key_proxy(LISTEN_ADDR=port.address, TOKEN_ISSUER=issuer).ready()
    mount = f"auth/key-signer-{algorithm.lower()}"
    vault.write(f"sys/{mount}", type="jwt")
    vault.write(f"{mount}/config", oidc_discovery_url=issuer, bound_issuer=issuer)
    vault.write(f"{mount}/role/admin", role_type="jwt", user_claim="sub", bound_audiences=[NVCF_ID],
                bound_claims={"scopes": "admin"})
    assert vault.write(f"{mount}/login", role="admin", jwt=proxy.mint().token)["auth"]["client_token"]

    forged = key_proxy(TOKEN_ISSUER=issuer, SIGNING_KEY_FILE=replace_file(
        key_file.with_name("other.pem"), pem(new_key(algorithm)))).ready().mint().token
    assert vault.call("POST", f"{mount}/login", {"role": "admin", "jwt": forged}).status_code == 400


EC_PARAMETERS = b"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
KEY_FILE_FORMS = {
    "SEC 1": lambda: pem(new_key(), form=TRADITIONAL),
    "PKCS 1": lambda: pem(new_key("RS256"), form=TRADITIONAL),
    "openssl ecparam": lambda: EC_PARAMETERS + pem(new_key(), form=TRADITIONAL),
    "CRLF": lambda: pem(new_key()).replace(b"\n", b"\r\n"),
    "BOM": lambda: b"\xef\xbb\xbf" + pem(new_key()).replace(b"\n", b"\r\n"),
    "no final newline": lambda: pem(new_key()).rstrip(),
    "comments": lambda: b"# made in January\n\n" + pem(new_key()) + b"\n# end\n",
}


@pytest.mark.parametrize("form", KEY_FILE_FORMS)
def test_key_file_forms(key_proxy, key_file, form):
    replace_file(key_file, KEY_FILE_FORMS[form]())
    proxy = key_proxy().ready()
    assert proxy.verify(proxy.mint().token)


BAD_KEY_FILES = {
    "empty": lambda: b"",
    "not PEM": lambda: b"garbage",
    "public key": lambda: public_pem(new_key()),
    "encrypted": lambda: pem(new_key(), encryption=serialization.BestAvailableEncryption(PASSWORD.encode())),
    "RSA 1024": lambda: pem(rsa.generate_private_key(65537, 1024)),
    "secp256k1": lambda: pem(ec.generate_private_key(ec.SECP256K1())),
    "Ed448": lambda: pem(ed448.Ed448PrivateKey.generate()),
    "second key cut short": lambda: pem(new_key(), new_key())[:-60],
}


@pytest.mark.parametrize("defect", BAD_KEY_FILES)
def test_unusable_key_file_is_a_settings_error(key_proxy, key_file, defect):
    replace_file(key_file, BAD_KEY_FILES[defect]())
    assert "SIGNING_KEY_FILE" in key_proxy().exits(2).stderr


@pytest.mark.slow
def test_rotation_in_steps_through_a_kubernetes_secret(key_proxy, tmp_path):
    old, new = new_key("EdDSA"), new_key("RS256")
    path = mount_secret(tmp_path / "secret", "key.pem", pem(old))
    proxy = key_proxy(SIGNING_KEY_FILE=path).ready()
    old_token = proxy.mint().token

    mount_secret(path.parent, path.name, pem(old, new))
    proxy.wait_until(lambda: thumbprint(new) in proxy.published_keys(), "the new key to be published")
    assert signing_key(proxy) == thumbprint(old)

    mount_secret(path.parent, path.name, pem(new, old))
    proxy.wait_until(lambda: signing_key(proxy) == thumbprint(new), "the new key to sign")
    assert proxy.verify(old_token) and proxy.verify(proxy.mint().token)

    mount_secret(path.parent, path.name, pem(new))
    proxy.wait_until(lambda: list(proxy.published_keys()) == [thumbprint(new)], "the old key to go")


@pytest.mark.parametrize("how", ["rewritten in place", "SIGHUP"])
def test_key_file_is_reloaded(key_proxy, key_file, how):
    proxy = key_proxy().ready()
    before = signing_key(proxy)
    key_file.write_bytes(pem(new_key()))
    if how == "SIGHUP":
        proxy.send_signal(signal.SIGHUP)
    proxy.wait_until(lambda: signing_key(proxy) != before, "the new key")
    assert proxy.verify(proxy.mint().token)


@pytest.mark.parametrize("defect", ["empty", "second key cut short", "deleted"])
def test_bad_new_key_file_is_an_error_and_the_old_key_stays(key_proxy, key_file, defect):
    proxy = key_proxy().ready()
    before = signing_key(proxy)
    if defect == "deleted":
        key_file.unlink()
    else:
        replace_file(key_file, BAD_KEY_FILES[defect]())
    proxy.send_signal(signal.SIGHUP)
    proxy.wait_log(str(key_file), level="ERROR")
    assert proxy.probe().status == 200
    assert [signing_key(proxy)] == list(proxy.published_keys()) == [before]

    replace_file(key_file, pem(new_key()))
    proxy.send_signal(signal.SIGHUP)
    proxy.wait_until(lambda: signing_key(proxy) != before, "the repaired file")
