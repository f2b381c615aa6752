"""Asks for tokens, and verifies them as a service that fetches keys only when its cache expires.

Takes the issuer's URL and the cache's lifetime in seconds. Logs a JSON line a round, and retries nothing.
"""

import json
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import jwt

ISSUER, CACHE_SECONDS = sys.argv[1], float(sys.argv[2])
keys, fetched_at, in_use = {}, None, []


def fetch(route, **request):
    with urlopen(Request(ISSUER + route, **request), timeout=10) as reply:
        return json.load(reply)


def verify(token, **options):
    key_id = jwt.get_unverified_header(token)["kid"]
    options["verify_aud"] = False
    return key_id, jwt.decode(token, keys[key_id], ["ES256"], issuer=ISSUER, options=options)


def one_round():
    global keys, fetched_at, in_use
    if fetched_at is None or time.monotonic() - fetched_at >= CACHE_SECONDS:
        keys = {key["kid"]: jwt.PyJWK(key).key for key in fetch("/.well-known/jwks.json")["keys"]}
        fetched_at = time.monotonic()
    headers = {"Authorization": f"Bearer {Path('/identity/token').read_text()}"}
    token = fetch("/v1/admin/keys", method="POST", headers=headers)["value"]
    key_id, claims = verify(token)

    # The last token of each key is the one that needs it for longest.
    in_use = [each for each in in_use if each[0] != key_id and each[1] > time.time() + 1]
    for *_, earlier in in_use:
        verify(earlier, verify_exp=False)  # checked just above; a starved pod may reach here a second later
    entry = {"kid": key_id, "earlier": [each[0] for each in in_use], "published": sorted(keys),
             "lifetime": claims["exp"] - claims["iat"]}
    in_use.append((key_id, claims["exp"], token))
    return entry


while True:
    try:
        outcome = one_round()
    except Exception as error:
        outcome = {"error": repr(error)}
    print(json.dumps({"time": time.time(), **outcome}), flush=True)
    time.sleep(0.2)
