"""Who gets a token: service accounts, and holders of a client certificate."""

import json
import shutil

from harness.crypto import Authority
from harness.proxy import JWKS_ROUTE, KEYS_ROUTE, verify
from kube import IDENTITY, RELEASE, eventually, keys_of


def test_projected_token_is_admitted_only_from_its_namespace(namespace, new_namespace, values, tmp_path):
    stranger = new_namespace()
    for each in namespace, stranger:
        each.apply("ServiceAccount", "installer")
        each.start_caller(IDENTITY, "installer")
    namespace.start_metadata()
    subject = f"system:serviceaccount:{namespace.name}:installer"
    rule = {"name": "installer", "claims": {"sub": subject}, "scopes": ["register_function"]}
    notes = namespace.release("install", {
        **values, "callers": {"kubernetes": {"enabled": True}, "rules": [rule]}, "replicaCount": 1,
        "tests": {**values["tests"], "serviceAccountName": "installer"},
    }, "--wait")

    def ask(caller, token_file=None):
        token = token_file and caller.kubectl("exec", "caller", "--", "cat", token_file)
        header = ["--oauth2-bearer", token] if token else []
        return json.loads(caller.curl(*header, "-X", "POST", namespace.url + KEYS_ROUTE))

    keys = keys_of(namespace.curl(namespace.url + JWKS_ROUTE))
    claims = verify(ask(namespace, "/identity/token")["value"], keys, namespace.url)
    assert (claims["sub"], claims["scopes"]) == (subject, ["register_function"])
    assert ask(stranger, "/identity/token")["error"] == "access_denied"
    assert ask(namespace, "/var/run/secrets/kubernetes.io/serviceaccount/token")["error"] == "invalid_token"
    assert ask(namespace)["error"] == "invalid_token"
    assert namespace.follow_notes(notes, tmp_path)["owner_id"] == subject
    assert "got a token" in namespace.helm("test", RELEASE, "--logs")


def test_tls_secret_is_served_and_renewed_and_clients_need_a_certificate(namespace, values, tmp_path):
    host = f"{RELEASE}.{namespace.name}.svc"

    def write_secret(name, authority):
        certificate, key = authority.issue([host])
        files = {"tls.crt": certificate, "tls.key": key, "ca.crt": authority.file}
        namespace.secret(name, {entry: file.read_bytes() for entry, file in files.items()})
        return certificate, key

    write_secret("server", Authority(tmp_path))
    for file, name in zip(write_secret("client", Authority(tmp_path)), ["client.crt", "client.key"]):
        shutil.copy(file, tmp_path / name)
    namespace.start_metadata()
    notes = namespace.release("install", {
        **values, "callers": {}, "tls": {"secretName": "server", "clientCASecretName": "client"},
        "token": {"scopes": ["read"]}, "replicaCount": 1,
        "tests": {**values["tests"], "clientSecretName": "client"},
    }, "--wait")
    assert namespace.follow_notes(notes, tmp_path)["status"] == "ACTIVE"
    assert "got a token" in namespace.helm("test", RELEASE, "--logs")

    write_secret("server", Authority(tmp_path))
    namespace.start_caller({name: {"secret": {"secretName": name}} for name in ("server", "client")})

    def status(options=""):
        script = f"curl -s -o /dev/null -w %{{http_code}} --cacert /server/ca.crt {options} -X POST $0 || :"
        url = f"https://{host}:8080{KEYS_ROUTE}"
        return namespace.kubectl("exec", "caller", "--", "sh", "-c", script, url)
    eventually(lambda: status("--cert /client/tls.crt --key /client/tls.key") == "200", "the new certificate")
    assert status() == "000"
    assert namespace.restarts() == [0]
