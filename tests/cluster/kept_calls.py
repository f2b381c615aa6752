"""Keeps two connections to a forward, one for GET and one for POST, and retries nothing.

Each line is the time and one request's status, or its error.
"""

import http.client
import time

connections = {each: http.client.HTTPConnection("127.0.0.1:9001", timeout=10) for each in ("GET", "POST")}
while True:
    for method, connection in connections.items():
        try:
            connection.request(method, "/reports/today", b"{}" if method == "POST" else None)
            reply = connection.getresponse()
            reply.read()
            outcome = reply.status
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            outcome = f"{method}:{type(error).__name__}"
        print(time.time(), outcome, flush=True)
    time.sleep(0.2)
