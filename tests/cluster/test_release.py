"""The image and the manifests."""

import json
import os
import tarfile

import pytest
import yaml

from harness.support import ROOT
from kube import CHART, RELEASE, run


def test_image_holds_one_program():
    with tarfile.open(os.environ["E2E_IMAGE_ARCHIVE"]) as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(manifest["Config"]))["config"]
        entries = [entry for layer in manifest["Layers"]
                   for entry in tarfile.open(fileobj=archive.extractfile(layer))]
    assert config["Labels"]["org.opencontainers.image.version"] == run(ROOT / "scripts/version").strip()
    assert config["User"] == "1000:1000"
    assert config["Healthcheck"]["Test"] == ["CMD", *config["Entrypoint"], "probe"]
    executable = [entry.name for entry in entries if entry.isfile() and entry.mode & 0o111]
    assert [name for name in executable if ".so" not in name] == ["usr/bin/token-issuer-proxy"]
    assert not [entry.name for entry in entries if entry.uid or entry.mode & 0o6022]
    assert "etc/ssl/certs/ca-certificates.crt" in [entry.name for entry in entries]


@pytest.mark.parametrize("file", sorted(CHART.glob("ci/*-values.yaml")), ids=lambda file: file.stem)
def test_api_server_accepts_every_kind_that_it_knows(namespace, file):
    known = run("kubectl", "api-versions").split()
    rendered = yaml.safe_load_all(namespace.helm("template", RELEASE, CHART, "--values", file))
    manifests = [each for each in rendered if each["apiVersion"] in known]
    # A pod is refused unless its account really exists.
    namespace.apply("ServiceAccount", f"{RELEASE}-test")
    # With this flag a Deployment whose pods Pod Security would refuse is an error too.
    run("kubectl", "label", "namespace", namespace.name, "pod-security.kubernetes.io/warn=restricted")
    accepted = namespace.kubectl("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors",
                                 "--filename=-", stdin=yaml.safe_dump_all(manifests))
    assert len(accepted.splitlines()) == len(manifests) >= 4


def test_api_server_accepts_a_name_that_starts_with_a_digit(namespace):
    rendered = namespace.helm("template", "7team", CHART, "--set=tests.enabled=false",
                              "--set=service.ipFamilyPolicy=PreferDualStack")
    assert "service/issuer-7team" in namespace.kubectl("apply", "--dry-run=server", "--validate=strict",
                                                       "--filename=-", stdin=rendered)
