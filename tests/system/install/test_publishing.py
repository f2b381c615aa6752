"""The steps of scripts/release, with small stand-ins for the images and a real registry on loopback."""

import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile

import pytest
import requests
import yaml

from harness.client import accepts_connections
from harness.support import PATIENCE, ROOT, ReservedPort, replace_file, require_program, wait_for

VERSION = subprocess.check_output([ROOT / "scripts/version"], text=True).strip()
DOCKER = "application/vnd.docker.distribution.manifest"
STATUS = "Package: zlib1g\nArchitecture: {}\nSource: zlib (1:1.2-1)\nVersion: 1:1.2-1+b1\n"


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def save_image(directory, architecture):
    layer = tar_of({"usr/bin/token-issuer-proxy": b"program", "etc/debian_version": b"12.1\n",
                    "var/lib/dpkg/status.d/zlib1g": STATUS.format(architecture).encode()})
    config = {"os": "linux", "architecture": architecture,
              "config": {"Labels": {"org.opencontainers.image.version": VERSION}},
              "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]}}
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"]}]
    path = directory / f"image-{architecture}.tar"
    path.write_bytes(tar_of({"manifest.json": json.dumps(manifest).encode(),
                             "config.json": json.dumps(config).encode(), "layer.tar": layer}))
    return path


@pytest.fixture
def release(tmp_path):
    def step(*arguments, status=0, root=ROOT, **settings):
        result = subprocess.run([root / "scripts/release", *arguments], capture_output=True, text=True,
                                timeout=3 * PATIENCE,
                                env={**os.environ, "DIST": str(tmp_path), "PLAIN_HTTP": "true", **settings})
        assert result.returncode == status, result.stderr
        return result.stderr
    return step


@pytest.fixture
def registry(own, tmp_path):
    address = own(ReservedPort()).address
    config = replace_file(tmp_path / "registry.yaml", yaml.safe_dump({
        "version": "0.1", "http": {"addr": address}, "storage": {"inmemory": {}}, "log": {"level": "error"}}))
    with subprocess.Popen([require_program("docker-registry"), "serve", config]) as process:
        try:
            wait_for(lambda: accepts_connections(f"http://{address}"), "the registry")
            yield address
        finally:
            process.kill()


def test_the_tag_must_be_the_version(release):
    release("check", f"v{VERSION}")
    for tag in VERSION, f"v{VERSION}.1", "v*":
        assert f"tag it as v{VERSION}" in release("check", tag, status=1)


@pytest.mark.parametrize("gh, message", [(f"echo v{VERSION}", "is released already"),
                                         ("echo no answer >&2; exit 1", "no answer")])
def test_a_moved_tag_replaces_no_release(release, tmp_path, monkeypatch, gh, message):
    for name, body in ("gh", gh), ("meson", "exit 9"):  # The latter ends a run that goes on.
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("GITHUB_REPOSITORY", "team/proxy")
    monkeypatch.setenv("GITHUB_REF_NAME", f"v{VERSION}")
    assert message in release("github", status=1)


def test_the_sbom_names_each_package_and_its_source(tmp_path):
    sbom = json.loads(subprocess.check_output([ROOT / "scripts/sbom", save_image(tmp_path, "arm64")]))
    assert sbom["metadata"]["component"]["version"] == VERSION
    assert [each["purl"] for each in sbom["components"] if each["type"] == "library"] == [
        "pkg:deb/debian/zlib1g@1%3A1.2-1%2Bb1?arch=arm64&distro=debian-12.1&upstream=zlib%401%3A1.2-1"]


@pytest.mark.slow
def test_published_charts_default_to_the_image_of_both_architectures(release, registry, tmp_path):
    if os.geteuid():
        pytest.skip("buildah needs root")
    helm, repository = require_program("helm"), f"{registry}/team/proxy"

    def manifest_list():
        return requests.get(f"http://{registry}/v2/team/proxy/manifests/{VERSION}", timeout=PATIENCE,
                            headers={"Accept": f"{DOCKER}.list.v2+json"})

    save_image(tmp_path, "amd64")
    assert "lower case" in release("charts", f"{registry}/Team/proxy", status=1)
    release("charts", f"{registry}/another")
    assert "not packaged for this image" in release("push", repository, status=1)
    release("charts", repository)
    assert "image-arm64.tar is missing" in release("push", repository, status=1)
    assert manifest_list().status_code == 404

    save_image(tmp_path, "arm64")
    release("push", repository)
    images = manifest_list().json()["manifests"]
    assert sorted(each["platform"]["architecture"] for each in images) == ["amd64", "arm64"]

    def published(chart, *command):
        return subprocess.check_output([helm, *command, f"oci://{repository}/charts/{chart}", "--plain-http",
                                        "--version", VERSION], text=True)
    assert f'image: "{repository}:{VERSION}"' in published("token-issuer-proxy", "template")
    assert f"  repository: {repository}\n" in published("token-issuer-sidecar", "show", "values")


@pytest.mark.parametrize("build_status", [0, 1], ids=["in-the-sbom", "in-the-build"])
def test_a_failed_image_step_leaves_no_files(release, tmp_path, tmp_path_factory, build_status):
    root = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "scripts", root / "scripts")
    shutil.copy(ROOT / "meson.build", root)
    (root / "scripts/image").write_text(f'#!/bin/sh\necho half >"$2"\nexit {build_status}\n')
    release("image", status=1, root=root)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_silent_registry_ends_the_push(release, tmp_path):
    if os.geteuid():
        pytest.skip("buildah needs root")
    require_program("helm"), require_program("buildah")
    save_image(tmp_path, "amd64"), save_image(tmp_path, "arm64")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        repository = f"127.0.0.1:{silent.getsockname()[1]}/team/proxy"
        release("charts", repository)
        assert "took over 1 s" in release("push", repository, status=1, PUSH_SECONDS="1")
