"""A first install, by the tutorial and by the notes that Helm prints."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from harness.manual import follow_tutorial
from harness.support import ROOT
from kube import IMAGE, PATIENCE, TOOLS

# Not the manual's name, since no default may depend on it.
NAME = "auth"
SERVICE = f"{NAME}-token-issuer-proxy"


@pytest.mark.long
@pytest.mark.skipif("IN_CLUSTER" not in os.environ, reason="its names may be in use in a cluster of yours")
def test_the_tutorial(cluster_to_itself, tmp_path):
    # There is no registry here, so the commands run in a copy whose files name our images.
    for folder in "charts", "examples":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in [*tmp_path.rglob("values.yaml"), tmp_path / "examples/reports.yaml"]:
        text = re.sub(r"image: docker\.io/\S+", f"image: {TOOLS}", file.read_text())
        file.write_text(text.replace('tag: ""', f"tag: {IMAGE['tag']}"))
    outputs = follow_tutorial("tutorial-kubernetes.md", tmp_path, tmp_path, 2 * PATIENCE,
                              lambda text: re.sub(r"^IMAGE=.*", f"IMAGE={IMAGE['repository']}", text))
    assert any("Hello" in output for output in outputs)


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
