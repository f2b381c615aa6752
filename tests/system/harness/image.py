"""The container image's binary, run without a container."""

import json
import tarfile


def unpack(archive_path, root):
    with tarfile.open(archive_path) as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        for layer in manifest["Layers"]:
            tarfile.open(fileobj=archive.extractfile(layer)).extractall(root)
    return root


def libraries_of(root):
    """The dynamic loader is one of them."""
    return set(root.rglob("*.so.*"))


def command_of(root):
    """Starts the image's binary with the image's loader and libraries, but among this machine's files."""
    (loader,) = [path for path in libraries_of(root) if path.name.startswith("ld")]
    directories = ":".join({str(path.parent) for path in libraries_of(root)})
    return [str(loader), "--library-path", directories, str(root / "usr/bin/token-issuer-proxy")]
