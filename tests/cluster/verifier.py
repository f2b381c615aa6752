"""A service that admits a request only if PyJWT verifies its token. Logs a JSON line for each request."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt

ISSUER = sys.argv[1]
KEYS = jwt.PyJWKClient(f"{ISSUER}/.well-known/jwks.json", cache_keys=True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            key = KEYS.get_signing_key_from_jwt(token).key
            status, entry = 200, jwt.decode(token, key, ["ES256"], audience="reports", issuer=ISSUER)
        except jwt.PyJWTError as error:
            status, entry = 401, {"error": repr(error)}
        print(json.dumps({"path": self.path, "status": status, **entry}), flush=True)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"HTTP {status}\n".encode())

    def log_message(self, *_):
        pass


HTTPServer(("", 8080), Handler).serve_forever()
