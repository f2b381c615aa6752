"""Text that is not ASCII, as Go and most others write it in JSON: unescaped."""

import json
import time

import jwt
import pytest

from harness.nvcf import service
from harness.standin import answer
from harness.trust import AUDIENCE, bearer, exchanged_claims, resolved

pytestmark = pytest.mark.libraries

NAMES = ["Zoë", "渡辺", "𠮷田"]  # two, three and four bytes to a character


def raw(document):
    return json.dumps(document, ensure_ascii=False).encode()


def signed(idp, payload):
    return jwt.api_jws.encode(payload, idp.key, idp.algorithm, {"kid": idp.kid})


@pytest.mark.parametrize("name", NAMES)
def test_caller_and_rule(key_proxy, trust_file, idp, name):
    rule = idp.rule(claims={"sub": name, name: name})
    trust_file.path.write_bytes(raw({"issuers": [idp.entry()], "rules": [rule]}))
    proxy = resolved(key_proxy(TRUST_FILE=trust_file.path), idp)
    claims = {"iss": idp.issuer, "sub": name, name: name, "aud": AUDIENCE, "exp": int(time.time()) + 7200}
    assert exchanged_claims(proxy, signed(idp, raw(claims)))["sub"].endswith(name)
    assert bearer(proxy, signed(idp, json.dumps(claims).encode())).status == 200
    assert bearer(proxy, signed(idp, raw({**claims, "sub": "Zoé"}))).status == 403
    half_a_character = raw(claims).replace(name.encode(), name.encode()[:-1])
    assert bearer(proxy, signed(idp, half_a_character)).status == 401


@pytest.mark.parametrize("name", NAMES)
def test_service(key_proxy, metadata, name):
    services = [service("other", "other"), service(name, name + "-id")]
    metadata.behaviour = answer(200, raw({"services": services}))
    proxy = key_proxy(SERVICE_METADATA_SELECT=name).ready()
    assert proxy.mint().json["issuer_service_id"] == name + "-id"
