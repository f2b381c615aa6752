"""A log reader that can stall."""

import contextlib
import fcntl
import os
import socket
import threading
import tty


def _pipe():
    outlet, inlet = os.pipe()
    fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, 4096)
    return outlet, inlet


def _socket():
    outlet, inlet = socket.socketpair()
    inlet.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    return outlet.detach(), inlet.detach()


def _terminal():
    outlet, inlet = os.openpty()
    tty.setraw(inlet)
    return outlet, inlet


class LogRelay:
    """Copies a pipe, a socket or a terminal to a file. Each holds only a few lines, so a stall soon bites."""

    def __init__(self, kind):
        self._outlet, self.inlet = {"pipe": _pipe, "socket": _socket, "terminal": _terminal}[kind]()
        self._flowing = threading.Event()
        self._flowing.set()
        self._thread = None

    def start(self, path):
        """Call it once the process has the inlet."""
        os.close(self.inlet)
        self._thread = threading.Thread(target=self._copy, args=[path], daemon=True)
        self._thread.start()

    def stall(self):
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def finish(self):
        """Call it once the process has ended. The file then holds all that was written."""
        self.resume()
        self._thread.join()

    def _copy(self, path):
        with open(self._outlet, "rb", 0) as outlet, open(path, "ab", 0) as log:
            with contextlib.suppress(OSError):  # a terminal ends with EIO
                while self._flowing.wait() and (data := outlet.read(65536)):
                    log.write(data)
