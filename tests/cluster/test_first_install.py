"""A first install, by the manual's example of a gate and by the notes that Helm prints."""

import re
import subprocess
import uuid

import yaml

from harness.manual import follow_tutorial
from kube import IMAGE, PATIENCE, TOOLS, with_our_image

# Not the manual's name, since no default may depend on it.
NAME = "auth"
SERVICE = f"{NAME}-token-issuer-proxy"


def test_the_example_of_a_gate(cluster_to_itself, checkout, tmp_path):
    suffix = uuid.uuid4().hex[:8]

    def adapt(text):
        return re.sub(r"(?<=[ .:])(auth|shop)(?=[ .:\n]|/default)", rf"\1-{suffix}", with_our_image(text))
    example = checkout / "examples/reports.yaml"
    example.write_text(example.read_text().replace(".auth.svc", f".auth-{suffix}.svc"))
    follow_tutorial("gates.md", checkout, tmp_path, 2 * PATIENCE, adapt, "An example on Kubernetes")


def test_the_notes_get_a_token_and_helm_test_can_fail(namespace, tmp_path):
    notes = namespace.release("install", {"image": IMAGE, "tests": {"image": TOOLS}}, "--wait", name=NAME)
    assert "got a token" in namespace.helm("test", NAME, "--logs")
    assert namespace.follow_notes(notes, tmp_path)["owner_id"].endswith(f":{SERVICE}-test")
    sidecar = yaml.safe_load(notes.split("gets its tokens here:")[1])
    assert sidecar == {"issuer": {"url": f"https://{SERVICE}-secure.{namespace.name}.svc:8443", "ca": ""}}
    assert namespace.restarts() == [0, 0]

    namespace.kubectl("delete", "service", SERVICE)
    namespace.stand_in(SERVICE, {"/v1/admin/keys": "{}"})
    failed = subprocess.run(["helm", "--namespace", namespace.name, "test", NAME], capture_output=True)
    assert failed.returncode
    assert "no token" in namespace.kubectl("logs", f"{SERVICE}-test")
