"""A TLS client on memory buffers, through ctypes, because Python's ssl cannot send a KeyUpdate."""

import ctypes
import ctypes.util
from ctypes import c_char_p, c_int, c_long, c_void_p

SET_MAX_PROTO_VERSION = 124  # SSL_set_max_proto_version is a macro
WANT_READ = 2

_library = ctypes.CDLL(ctypes.util.find_library("ssl"))
for _name, (_result, *_arguments) in {
    "BIO_new": (c_void_p, c_void_p),
    "BIO_read": (c_int, c_void_p, c_char_p, c_int),
    "BIO_s_mem": (c_void_p,),
    "BIO_write": (c_int, c_void_p, c_char_p, c_int),
    "ERR_clear_error": (None,),
    "SSL_CTX_new": (c_void_p, c_void_p),
    "SSL_ctrl": (c_long, c_void_p, c_int, c_long, c_void_p),
    "SSL_do_handshake": (c_int, c_void_p),
    "SSL_free": (None, c_void_p),
    "SSL_get_error": (c_int, c_void_p, c_int),
    "SSL_is_init_finished": (c_int, c_void_p),
    "SSL_key_update": (c_int, c_void_p, c_int),
    "SSL_new": (c_void_p, c_void_p),
    "SSL_read": (c_int, c_void_p, c_char_p, c_int),
    "SSL_set_bio": (None, c_void_p, c_void_p, c_void_p),
    "SSL_set_connect_state": (None, c_void_p),
    "SSL_shutdown": (c_int, c_void_p),
    "SSL_write": (c_int, c_void_p, c_char_p, c_int),
    "TLS_client_method": (c_void_p,),
}.items():
    getattr(_library, _name).restype = _result
    getattr(_library, _name).argtypes = _arguments
_context = _library.SSL_CTX_new(_library.TLS_client_method())


class Session:
    """Does no I/O, and does not check the certificate. What it wants sent is returned by output()."""

    def __init__(self, version):
        self.over = False  # by an alert, or by bytes that are not TLS
        self._ssl = _library.SSL_new(_context)
        self._input, self._output = (_library.BIO_new(_library.BIO_s_mem()) for _ in range(2))
        self._buffer = ctypes.create_string_buffer(32 * 1024)
        _library.SSL_set_bio(self._ssl, self._input, self._output)
        _library.SSL_ctrl(self._ssl, SET_MAX_PROTO_VERSION, version, None)
        _library.SSL_set_connect_state(self._ssl)
        self.decrypt(b"")

    @property
    def established(self):
        return bool(_library.SSL_is_init_finished(self._ssl))

    def decrypt(self, data):
        _library.BIO_write(self._input, data, len(data))
        _library.ERR_clear_error()
        plain, result = self._drain(_library.SSL_read, self._ssl)
        self.over |= _library.SSL_get_error(self._ssl, result) != WANT_READ
        return plain

    def encrypt(self, data):
        _library.SSL_write(self._ssl, data, len(data))

    def key_update(self, ask_peer):
        assert _library.SSL_key_update(self._ssl, ask_peer) == 1
        _library.SSL_do_handshake(self._ssl)

    def close_notify(self):
        _library.SSL_shutdown(self._ssl)

    def output(self):
        _library.ERR_clear_error()  # Python's ssl shares this thread's queue
        return self._drain(_library.BIO_read, self._output)[0]

    def close(self):
        _library.SSL_free(self._ssl)
        self._ssl = self._input = self._output = None

    def _drain(self, read, source):
        data = b""
        while (count := read(source, self._buffer, len(self._buffer))) > 0:
            data += ctypes.string_at(self._buffer, count)
        return data, count
