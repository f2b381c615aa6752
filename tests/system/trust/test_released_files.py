"""Trust files of release a7b676f, each with the decisions that were recorded from its binary."""

import json
from pathlib import Path

import pytest

from harness.support import replace_file
from harness.trust import exchange, resolved

RECORDS = sorted((Path(__file__).parent / "released").glob("*.json"))


def decisions(key_proxy, idp, tmp_path, record):
    content = json.dumps(record["file"]).replace("KEYS_URL", idp.url + "/keys")
    proxy = key_proxy(TRUST_FILE=replace_file(tmp_path / "trust.json", content), RATE_LIMIT=0)
    for issuer in record["file"]["issuers"]:
        idp.issuer = issuer["url"]
        resolved(proxy, idp)
    for case in record["cases"]:
        reply = exchange(proxy, idp.token(lifetime=10**6, **case["claims"]), **case["request"])
        if reply.status != 200:
            yield list(reply.refusal)
            continue
        claims = proxy.verify(reply.json["access_token"])
        lasting = {name: claims[name] for name in claims if name not in ("exp", "iat", "nbf", "jti")}
        yield {**lasting, "ttl": claims["exp"] - claims["iat"]}


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
def test_released_file_grants_exactly_what_it_did(key_proxy, idp, tmp_path, path):
    record = json.loads(path.read_text())
    assert list(decisions(key_proxy, idp, tmp_path, record)) == [case["decision"] for case in record["cases"]]
