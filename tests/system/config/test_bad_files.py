"""Key and metadata files that look sound and are not, and settings that only make sense together."""

import base64

import pytest
from cryptography.hazmat.primitives import serialization

from harness.crypto import new_key, pem
from harness.support import replace_file


def block(label, der):
    return f"-----BEGIN {label}-----\n{base64.encodebytes(der).decode()}-----END {label}-----\n".encode()


def key_with_another_public_half():
    form = serialization.Encoding.DER, serialization.PrivateFormat.TraditionalOpenSSL
    ours, other = (new_key().private_bytes(*form, serialization.NoEncryption()) for _ in range(2))
    return block("EC PRIVATE KEY", ours[:-64] + other[-64:])


@pytest.mark.parametrize("content, cause", [
    (key_with_another_public_half, "halves may differ"),
    (lambda: pem(new_key()) + block("PRIVATE KEY", b"not a key"), "key 2 is damaged"),
    (lambda: pem(new_key()) + block("CERTIFICATE", b"not one"), "a certificate is damaged"),
    (lambda: pem(*(new_key() for _ in range(17))), "more than 16 keys"),
    (lambda: pem(new_key()) + b"\n" * 2**20, "larger than the limit"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_unusable_key_file_names_the_cause(key_proxy, key_file, content, cause):
    replace_file(key_file, content())
    assert cause in key_proxy().exits(2).logs()[-1]["error"]


def test_a_key_listed_twice_is_published_once(key_proxy, key_file):
    key = new_key()
    replace_file(key_file, pem(key, key))
    assert len(key_proxy().ready().get("/.well-known/jwks.json").json["keys"]) == 1


@pytest.mark.slow
def test_a_changed_metadata_file_is_followed_and_a_bad_one_is_not(key_proxy, tmp_path):
    path = replace_file(tmp_path / "service.json", '{"service_id":"api","audience_service_ids":["old"]}')
    proxy = key_proxy(SERVICE_METADATA_URL=None, SERVICE_METADATA_FILE=path).ready()
    replace_file(path, '{"service_id":"api","audience_service_ids":["new"]}')
    proxy.wait_log(msg="file reloaded")
    replace_file(path, '{"service_id":"another"}')
    proxy.wait_log("not reloaded", level="ERROR")
    assert proxy.verify(proxy.mint().token)["aud"] == ["new"]


def test_a_name_that_two_services_share_is_an_error(key_proxy, metadata):
    metadata.services = [{"service_id": each, "service_name": "nvcf-api"} for each in "ab"]
    assert "2 services match" in key_proxy().exits(1).logs()[-1]["error"]


def test_anonymous_callers_beside_a_trust_file_need_their_grant_spelled_out(trusting, idp):
    assert trusting(idp, ALLOW_ANONYMOUS="true").exits(2).logs()[-1]["error"].startswith("TOKEN_SCOPES")


def test_one_denied_role_is_an_error_but_the_others_are_served(plugin_proxy, idp, trust_file):
    path = trust_file.write([idp.entry()], [idp.rule(scopes=None, role="no-policy")])
    proxy = plugin_proxy(TRUST_FILE=path, ALLOW_ANONYMOUS="true", ROLE="admin-issuer-proxy").ready()
    assert "no-policy" in proxy.wait_log(level="ERROR")["error"]
    assert proxy.mint().token


def test_spaces_around_the_lines_of_a_key_change_nothing(key_proxy, key_file):
    clean = key_proxy().ready().published_keys()
    replace_file(key_file, "".join(f"  {line} \t\r\n" for line in key_file.read_text().splitlines()))
    assert key_proxy().ready().published_keys() == clean


@pytest.mark.parametrize("service", [
    {"service_id": "api "}, {"service_id": "a", "audience_service_ids": [" b"]},
])
def test_a_stray_space_in_an_id_is_an_error(key_proxy, metadata, service):
    metadata.services = [service]
    assert "with a space" in key_proxy().exits(1).logs()[-1]["error"]
