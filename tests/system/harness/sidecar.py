"""What the tests of token files and of the token command share."""

import subprocess

import jwt

from .proxy import BINARY, SANITIZER_OPTIONS, SANITIZER_REPORT, SECRET
from .support import PATIENCE, replace_file
from .trust import EXCHANGE_ROUTE

SIGNERS = ["key", "transit", "plugin", "oauth"]


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def keyless_settings(issuer, idp, directory):
    """Those of a sidecar that shows a token of `idp` to our own issuer."""
    return {"OAUTH_TOKEN_URL": issuer.url + EXCHANGE_ROUTE, "LISTEN_ADDR": "127.0.0.1:0",
            "OAUTH_IDENTITY_FILE": replace_file(directory / "identity", idp.token()),
            "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms"}


def settings_of(start, *arguments, **settings):
    """The settings that a fixture such as key_proxy would start a proxy with."""
    return start(*arguments, "--version", **settings).exits(0).settings


def signer_settings(request, signer, ttl="1h"):
    """The plugin's role decides the lifetime itself."""
    fixture = request.getfixturevalue
    if signer == "key":
        return settings_of(fixture("key_proxy"), TOKEN_TTL=ttl)
    if signer == "transit":
        return settings_of(fixture("transit_proxy"), fixture("transit"), TOKEN_TTL=ttl)
    if signer == "plugin":
        return settings_of(fixture("plugin_proxy"))
    issuer = fixture("trusting")(fixture("idp"), TOKEN_TTL=ttl).ready()
    return keyless_settings(issuer, fixture("idp"), fixture("tmp_path"))


def run_token(settings, *arguments, code=0, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
    """Not by `launch`, which allows no token on standard output."""
    environment = {name: str(value) for name, value in settings.items() if value is not None}
    result = subprocess.run([BINARY, "token", *arguments], env={**SANITIZER_OPTIONS, **environment},
                            stdout=stdout, stderr=stderr, text=True, timeout=2 * PATIENCE)
    assert result.returncode == code, result.stderr
    assert not SANITIZER_REPORT.search(result.stderr or "") and not SECRET.search(result.stderr or "")
    assert code == 0 or not result.stdout
    return result
