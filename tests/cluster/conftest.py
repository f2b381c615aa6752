"""Fixtures for the tests that scripts/e2e runs on a real cluster."""

import contextlib
import fcntl
import itertools
import os
import uuid
from pathlib import Path

import pytest

from harness.crypto import new_key, pem

pytest.register_assert_rewrite("kube", "steady")
from kube import IMAGE, METADATA_URL, TOOLS, Namespace  # noqa: E402

NAMESPACES = pytest.StashKey()


def pytest_configure(config):
    config.addinivalue_line("markers", "long: mostly waits, so it starts first")


def pytest_collection_modifyitems(items):
    if "E2E_IMAGE_ARCHIVE" not in os.environ:
        pytest.exit("run these tests with scripts/e2e, so that they never touch your current cluster", 2)
    # A worker is given two tests at first, so the long ones start at once only if they are spaced out.
    long = [item for item in items if item.get_closest_marker("long")]
    rest = [item for item in items if item not in long]
    items[:] = [item for pair in itertools.zip_longest(long, rest) for item in pair if item]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown":
        for namespace in item.stash.get(NAMESPACES, []):
            report.sections.append((f"stdout of namespace {namespace.name}", namespace.describe()))


@pytest.fixture
def cluster_to_itself():
    """Every test shares a lock. Calling this waits for the others, and keeps more from starting."""
    with open(os.environ["E2E_IMAGE_ARCHIVE"]) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield lambda: fcntl.flock(lock, fcntl.LOCK_EX)


@pytest.fixture
def new_namespace(request, cluster_to_itself):
    made = request.node.stash.setdefault(NAMESPACES, [])
    with contextlib.ExitStack() as stack:
        def make():
            made.append(stack.enter_context(contextlib.closing(Namespace(f"e2e-{uuid.uuid4().hex[:8]}"))))
            return made[-1]
        yield make


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def previous():
    """The source of the previous release, whose image has the tag `previous`."""
    if "E2E_PREVIOUS" not in os.environ:
        pytest.skip("this checkout has no git history to build the previous release from")
    return Path(os.environ["E2E_PREVIOUS"])


@pytest.fixture
def signing_key(namespace):
    key = new_key()
    namespace.secret("signing-keys", {"keys.pem": pem(key)})
    return key


@pytest.fixture
def values(signing_key):
    """The least that installs the chart."""
    return {
        "image": IMAGE, "tests": {"image": TOOLS}, "metadata": {"url": METADATA_URL},
        "signer": {"key": {"secretName": "signing-keys"}}, "callers": {"allowAnonymous": True},
    }
