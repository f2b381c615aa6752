"""The parts of the API server and the kubelet that an injected pod meets."""

import base64
import json
import re
import socket
import uuid

import jsonpatch

from .client import Connection
from .services import allow, service

IMAGE = "registry.test/token-issuer-proxy:1"
PREFIX = "token-issuer.internal/"
SETTING = "env." + PREFIX
CA = PREFIX + "ca"


def container(name="app", **members):
    return {"name": name, "image": "app:1", **members}


def pod(annotations=None, containers=None, spec=None, **ours):
    """Keyword arguments are annotations of ours."""
    written = {**{PREFIX + name: value for name, value in ours.items()}, **(annotations or {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "app-", "annotations": written},
            "spec": {"containers": containers or [container()], **(spec or {})}}


def review(subject, namespace="finance", **changes):
    request = {"uid": str(uuid.uuid4()), "kind": {"group": "", "version": "v1", "kind": "Pod"},
               "namespace": namespace, "operation": "CREATE", "object": subject, "oldObject": None, **changes}
    return {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request}


def sidecar_of(injected):
    return injected["spec"]["initContainers"][0]


def environment_of(injected, pod_ips="127.0.0.2"):
    """The sidecar's variables, expanded as the kubelet does it."""
    found = {}
    for variable in sidecar_of(injected)["env"]:
        assert variable["name"] not in found
        if "valueFrom" in variable:
            assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIPs"
            found[variable["name"]] = pod_ips
        else:
            found[variable["name"]] = re.sub(
                r"\$\$|\$\((\w+)\)", lambda m: found.get(m[1], m[0]) if m[1] else "$",
                variable.get("value", ""))
    return found


class Injector:
    def __init__(self, platform):
        platform.cluster.collection("mutatingwebhookconfigurations").put({
            "metadata": {"name": "injector"}, "webhooks": [{"name": "pods.test", "clientConfig": {}}]})
        self.endpoint = platform.secure = platform.endpoint()
        platform.start_secure(service(allow("finance/*")), settings={
            "INJECT_WEBHOOK": "injector", "INJECT_IMAGE": IMAGE,
            "INJECT_ISSUER_URL": self.endpoint.secure_url})
        self.process = platform.issuer

    def post(self, body):
        with Connection(self.endpoint.url, self.endpoint.tls) as connection:
            connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection.request("POST", "/inject?timeout=10s", body)

    def answer(self, subject, **changes):
        asked = review(subject, **changes)
        reply = self.post(asked)
        assert reply.status == 200, reply.body
        assert reply.headers.get_content_type() == "application/json"
        response = reply.json["response"]
        assert reply.json == {"apiVersion": asked["apiVersion"], "kind": asked["kind"], "response": response}
        assert response["uid"] == asked["request"]["uid"]
        assert response.get("patchType") == ("JSONPatch" if "patch" in response else None)
        return response

    def inject(self, subject, **changes):
        response = self.answer(subject, **changes)
        assert response["allowed"], response
        return jsonpatch.apply_patch(subject, json.loads(base64.b64decode(response["patch"], validate=True)))

    def leaves_alone(self, subject, **changes):
        response = self.answer(subject, **changes)
        return response["allowed"] and "patch" not in response

    def refusal(self, subject):
        response = self.answer(subject)
        assert response["allowed"] is False and "patch" not in response, response
        return response["status"]["message"]
