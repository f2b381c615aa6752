"""The image's limits, and its binary on its own libraries. These tests need the archive, but no cluster."""

import contextlib
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from harness.crypto import new_key, pem
from harness.image import command_of, libraries_of, unpack
from harness.limits import MIB, memory
from harness.nvcf import MetadataService
from harness.proxy import ISSUER, Proxy
from harness.sidecar import keyless_settings
from harness.support import ROOT, replace_file
from harness.trust import Provider, TrustFile

CLIENT_TESTS = ["test_failure_classes.py", "test_go_environment.py", "test_libcurl_features.py"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return unpack(os.environ["E2E_IMAGE_ARCHIVE"], tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="module")
def libraries(root):
    return libraries_of(root)


@pytest.fixture(scope="module")
def program(root, tmp_path_factory):
    script = tmp_path_factory.mktemp("program") / "token-issuer-proxy"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command_of(root))} "$@"\n')
    script.chmod(0o755)
    return script


@contextlib.contextmanager
def idle_proxy(program, tmp_path, monkeypatch):
    """It has fetched its metadata and issued a token."""
    monkeypatch.setattr("harness.proxy.BINARY", program)
    with contextlib.closing(MetadataService()) as metadata:
        proxy = Proxy(tmp_path / "proxy.log", (), {
            "LISTEN_ADDR": "127.0.0.1:0", "SERVICE_METADATA_URL": metadata.up().services_url,
            "SIGNING_KEY_FILE": replace_file(tmp_path / "key.pem", pem(new_key())), "TOKEN_ISSUER": ISSUER})
        try:
            assert proxy.ready().mint().token
            yield proxy
        finally:
            proxy.finish()


@pytest.fixture
def default_base(root):
    if not (root / "etc/debian_version").read_text().startswith("12."):
        pytest.skip("the limits are for Debian 12; later ones have a larger OpenSSL with more libraries")


def test_size_and_libraries_are_within_the_limits(default_base, root, libraries):
    size = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
    print(f"image: {size / 1e6:.2f} MB, with", *sorted(path.name for path in libraries))
    assert size <= 10e6
    assert len(libraries) <= 10


def test_idle_memory_is_within_the_limit(default_base, program, tmp_path_factory, monkeypatch):
    """Each start has another random layout, which moves the figure by up to 0.1 MiB."""
    figures = []
    for _ in range(5):
        with idle_proxy(program, tmp_path_factory.mktemp("idle"), monkeypatch) as proxy:
            figures.append(memory(proxy, "VmRSS"))
    resident = statistics.median(figures)
    print(f"resident when idle: {resident / MIB:.2f} MiB")
    assert resident <= 8 * MIB


def test_idle_keyless_sidecar_is_within_the_limit(default_base, program, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.proxy.BINARY", program)
    with contextlib.ExitStack() as stack:
        idp = stack.enter_context(contextlib.closing(Provider())).up()
        trust_file = TrustFile(tmp_path / "trust.json").write([idp.entry()], [idp.rule()])
        issuer = Proxy(tmp_path / "issuer.log", ["--dev"],
                       {"LISTEN_ADDR": "127.0.0.1:0", "TRUST_FILE": trust_file})
        stack.callback(issuer.finish)
        sidecar = Proxy(tmp_path / "sidecar.log", (),
                        {**keyless_settings(issuer.ready(), idp, tmp_path), "TOKEN_FILE": tmp_path / "token"})
        stack.callback(sidecar.finish)
        anonymous = memory(sidecar.ready(), "RssAnon")
        assert issuer.verify((tmp_path / "token").read_text().strip())
    print(f"anonymous when idle: {anonymous / MIB:.2f} MiB")
    assert anonymous < 1.5 * MIB


def test_it_runs_on_the_libraries_of_the_image_alone(program, libraries, tmp_path, monkeypatch):
    with idle_proxy(program, tmp_path, monkeypatch) as proxy:
        maps = Path(f"/proc/{proxy.process.pid}/maps").read_text()
    assert set(map(Path, re.findall(r"/\S+\.so\b\S*", maps))) == libraries


def test_scanners_find_the_package_of_every_library(root, libraries):
    packages = {}
    for file in (root / "var/lib/dpkg/status.d").iterdir():
        fields = packages[file.name] = dict(re.findall(r"^(\S+): (.+)", file.read_text(), re.M))
        assert (fields["Package"], fields["Status"]) == (file.name, "install ok installed")
        assert re.match(r"\d", fields["Version"])
        assert "copyright" in (root / "usr/share/doc" / file.name / "copyright").read_text().lower()

    shipped_with = {"ld": "libc", "libcrypto": "libssl", "libz": "zlib"}
    for library in libraries:
        name = re.match(r"ld|.+?(?=\.so|-\d)", library.name)[0].replace("_", "-")
        pattern = rf"{shipped_with.get(name, name)}-?\d"
        assert [package for package in packages if re.match(pattern, package)], library.name

    (curl,) = [fields for fields in packages.values() if fields.get("Source") == "curl"]
    upstream, _, revision = curl["Version"].partition("-")
    (libcurl,) = [path for path in libraries if path.name.startswith("libcurl")]
    assert revision and f"{upstream}\0".encode() in libcurl.read_bytes()


def test_the_sbom_lists_every_package(root):
    sbom = json.loads(subprocess.check_output([ROOT / "scripts/sbom", os.environ["E2E_IMAGE_ARCHIVE"]]))
    listed = {each["name"] for each in sbom["components"] if each["type"] == "library"}
    assert listed == set(os.listdir(root / "var/lib/dpkg/status.d"))


def test_its_libcurl_passes_the_tests_of_the_http_client(program):
    # They mostly wait, so there are more workers than cores.
    command = [sys.executable, "-m", "pytest", "--quiet", "--numprocesses", "4",
               *(f"tests/system/http_client/{name}" for name in CLIENT_TESTS)]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "TOKEN_ISSUER_PROXY": str(program)}, check=True)
