"""The objects of one kind in the stand-in API server: list in pages, watch, get and patch."""

import base64
import copy
import json
import threading
import time
import uuid
from collections import deque
from urllib.parse import parse_qsl

from .standin import Drop

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"


def query_of(call):
    return dict(parse_qsl(call.target.partition("?")[2]))


def status(code, message=""):
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": message,
            "code": code}


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def merged(target, patch):
    """RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


class Collection:
    """`lists`, `watches` and `patches` are the calls so far. `script[verb]` holds behaviours to play once
    each, and `faults[verb]` one that stays; the verbs are list, watch, get and patch."""

    def __init__(self, api_version, kind):
        self.api_version, self.kind = api_version, kind
        self.objects = {}  # by namespace and name
        self.version = self.oldest = 100
        self.lists, self.watches, self.patches = [], [], []
        self.status_patches = []  # namespace, name and patch
        self.script = {verb: deque() for verb in ("list", "watch", "get", "patch")}
        self.faults = {}
        self.page_size = None  # if it is to be smaller than the client's limit
        self.chunk_size = 1 << 16
        self._events, self._snapshots, self._round = [], {}, 0
        self._changed = threading.Condition()

    def get(self, name, namespace=None):
        return copy.deepcopy(self.objects.get((namespace or "", name)))

    def put(self, item):
        """Creates or replaces, but for the status, and returns what is stored."""
        with self._changed:
            metadata = item["metadata"]
            key = metadata.get("namespace", ""), metadata["name"]
            old = self.objects.get(key)
            own = {"uid": str(uuid.uuid4()), "generation": 1}
            if old:
                own = {"uid": old["metadata"]["uid"],
                       "generation": old["metadata"]["generation"] + (old.get("spec") != item.get("spec"))}
            kept = {"status": old["status"]} if old and "status" in old else {}
            return self._store(key, {"apiVersion": self.api_version, "kind": self.kind, **kept,
                                     **copy.deepcopy(item), "metadata": {**metadata, **own}})

    def delete(self, name, namespace=None):
        with self._changed:
            self._announce("DELETED", self.objects.pop((namespace or "", name)))

    def bookmark(self):
        with self._changed:
            self._announce("BOOKMARK", {"kind": self.kind, "metadata": {}})

    def end_watches(self):
        with self._changed:
            self._round += 1
            self._changed.notify_all()

    def compact(self, change=lambda: None):
        """Makes a change that no watch sees, and forgets all earlier versions and continue tokens."""
        with self._changed:
            self.end_watches()
            change()
            self.oldest = self.version = self.version + 1
            self._snapshots.clear()

    def _store(self, key, item):
        self.objects[key] = self._announce("MODIFIED" if key in self.objects else "ADDED", item)
        return self.objects[key]

    def _announce(self, kind, item):
        self.version += 1
        item = {**item, "metadata": {**item["metadata"], "resourceVersion": str(self.version)}}
        self._events.append((self.version, kind, item))
        self._changed.notify_all()
        return item

    def serve(self, call, namespace, name, subresource):
        verb = call.method.lower() if name else "watch" if query_of(call).get("watch") else "list"
        {"list": self.lists, "watch": self.watches, "patch": self.patches}.get(verb, []).append(call)
        fault = self.script[verb].popleft() if self.script[verb] else self.faults.get(verb)
        if fault and fault(call) != "go on":
            return
        if verb == "patch":
            call.reply(*self._patch(call, (namespace, name), subresource))
        elif verb == "get":
            call.reply(*((200, item) if (item := self.get(name, namespace)) else (404, status(404))))
        else:
            selected = query_of(call).get("fieldSelector", "").removeprefix("metadata.name=")
            getattr(self, "_" + verb)(call, lambda metadata: namespace in ("", metadata.get("namespace"))
                                      and selected in ("", metadata.get("name")))

    def _send(self, call, document):
        data = json.dumps(document, sort_keys=True).encode() + b"\n"
        call.socket.sendall(b"".join(chunk(data[at:at + self.chunk_size])
                                     for at in range(0, len(data), self.chunk_size)))

    def _list(self, call, wanted):
        query = query_of(call)
        with self._changed:
            version, start = self.version, 0
            if "continue" in query:
                version, start, _ = json.loads(base64.b64decode(query["continue"], validate=True))
            else:
                self._snapshots[version] = [self.objects[key] for key in sorted(self.objects)]
            if version not in self._snapshots:
                return call.reply(410, status(410, "The provided continue parameter is too old"))
            items = [item for item in self._snapshots[version] if wanted(item["metadata"])]
        end = start + (self.page_size or int(query.get("limit", len(items))))
        token = base64.b64encode(json.dumps([version, end, ">>>???"]).encode()).decode()  # with + and /
        call.socket.sendall(STREAM_HEAD)
        self._send(call, {"apiVersion": self.api_version, "kind": self.kind + "List",
                          "items": items[start:end],
                          "metadata": {"resourceVersion": str(version),
                                       "continue": token if end < len(items) else ""}})
        call.socket.sendall(chunk(b""))

    def _watch(self, call, wanted):
        query = query_of(call)
        seen, ends = int(query["resourceVersion"]), time.monotonic() + int(query["timeoutSeconds"])
        began = self._round
        call.socket.sendall(STREAM_HEAD)
        if seen < self.oldest:
            self._send(call, {"type": "ERROR", "object": status(410, "too old resource version")})
            ends = 0
        while time.monotonic() < ends:
            with self._changed:
                self._changed.wait_for(lambda: self.version > seen or self._round != began,
                                       ends - time.monotonic())
                if self._round != began:
                    break
                events = self._events[seen - self.version:] if self.version > seen else []
                seen = self.version
            for _, kind, item in events:
                if kind == "BOOKMARK" or wanted(item["metadata"]):
                    self._send(call, {"type": kind, "object": item})
        call.socket.sendall(chunk(b""))
        raise Drop()

    def _patch(self, call, key, subresource):
        if call.headers["Content-Type"] != "application/merge-patch+json":
            return 415, status(415)
        patch = json.loads(call.body)
        with self._changed:
            old = self.objects.get(key)
            if not old:
                return 404, status(404)
            for field in ("resourceVersion", "uid"):
                if patch.get("metadata", {}).get(field) not in (None, old["metadata"][field]):
                    return 409, status(409)
            if subresource == "status":
                self.status_patches.append((*key, patch))
                patch = {"status": patch.get("status", {})}
            new = merged(old, patch)
            return 200, old if new == old or "dryRun" in query_of(call) else self._store(key, new)
