"""A redirect that repeats our credential does not get it into the log."""

from harness.proxy import PASSWORD
from harness.support import replace_file
from harness.trust import Provider


def quoting_redirect(call):
    if call.target.startswith("/login/"):
        call.reply(503)
    else:
        call.reply(302, headers={"Location": "/login/" + call.headers["Authorization"].split()[1]})


def test_bearer_token_of_an_issuer(trusting, own, authority, tmp_path):
    idp = own(Provider(authority.server_context())).up()
    idp.behaviour = quoting_redirect
    proxy = trusting(idp, entry={"ca_file": str(authority.file),
                                 "bearer_token_file": str(replace_file(tmp_path / "bearer", PASSWORD))})
    assert "/login/[hidden]" in proxy.wait_retries(idp.issuer)[0]["error"]


def test_password_in_a_url(key_proxy, metadata):
    metadata.behaviour = quoting_redirect
    proxy = key_proxy(SERVICE_METADATA_URL=metadata.services_url.replace("//", f"//me:{PASSWORD}@"))
    assert "/login/[hidden]" in proxy.wait_retries("metadata")[0]["error"]
