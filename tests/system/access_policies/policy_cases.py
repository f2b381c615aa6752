"""Specs of AccessPolicies, by name: what the schema and the parser accept, and what both refuse."""


def entry(**changes):
    fields = {"serviceAccounts": ["shop/web"], "requests": ["*"], **changes}
    return {key: value for key, value in fields.items() if value is not None}


def one(**changes):
    return {"allow": [entry(**changes)]}


def of_size(size):
    """Its strings add up to so many bytes, which must be over 1,000."""
    whole, rest = divmod(size - len("shop/web") - 3, 1000)
    return one(requests=[f"/{i:03}".ljust(1000, "a") for i in range(whole)] + ["/zz" + "z" * rest])


def of_callers(count):
    return one(serviceAccounts=[f"a/a{i}" for i in range(60)], subjects=list(map(str, range(count - 60))))


GOOD_REQUESTS = ["*", "/", "/*", "GET *", "GET /reports/*", "M-SEARCH /a/*/b/", "/.well-known/x", "/a;b",
                 "/a..", "/a%20b", "/caf%c3%A9", "/%E2%82%AC", "/%F0%9F%98%80", "/a:b@c~d"]
BAD_REQUESTS = ["", "GET", "get /a", "GET  /a", " /a", "/a ", "GET,POST /a", "reports", "/a b", "/a?b",
                "/a#b", "/a\\b", "//", "/a//b", "/.", "/a/../b", "/%2e%2E/", "/..;x", "/;x", "/%20",
                "/a%2Fb", "/a%25", "/a%", "/a%0", "/a%00", "/a%7f", "/%C2%85", "/%E2%80%A8", "/%C3",
                "/%C0%AF", "/%ED%A0%80", "/café", "/a*", "/*a", "/**", "/a\n", "* /a"]
BAD_ACCOUNTS = ["", "*", "web", "shop/", "/web", "Shop/web", "shop/we*", "sh*/web", "-shop/web", "a.b/web",
                "shop/web/x", "shop:web", "shop/web\n", "a" * 64 + "/web", "shop/" + "a" * 254]

ACCEPTED = [
    ("empty", {}),
    ("nobody", {"allow": []}),
    ("audit", {"mode": "audit", "description": "A note", **one(description="Another")}),
    ("accounts", one(serviceAccounts=["*/*", "shop/*", "*/web", "a" * 63 + "/" + "b" * 253])),
    ("subjects", one(serviceAccounts=None, subjects=["github:repo:acme/reports:*", "a b"])),
    ("anonymous", one(serviceAccounts=None, anonymous=True)),
    ("requests", one(requests=GOOD_REQUESTS)),
    ("most-entries", {"allow": [entry()] * 100}),
    ("most-callers", of_callers(100)),
    ("largest", of_size(65536)),
    ("a" * 63, {}),
]

# Unknown keys are not here: the API server refuses or prunes them, as the client chooses.
REFUSED = [
    ("a.b", {}),
    ("a" * 64, {}),
    ("mode", {"mode": "off"}),
    ("allow-object", {"allow": entry()}),
    ("entry-text", {"allow": ["shop/web"]}),
    ("no-requests", one(requests=None)),
    ("empty-requests", one(requests=[])),
    ("requests-text", one(requests="*")),
    ("empty-accounts", one(serviceAccounts=[])),
    ("empty-subjects", one(subjects=[])),
    ("no-caller", one(serviceAccounts=None)),
    ("not-anonymous", one(serviceAccounts=None, anonymous=False)),
    ("anonymous-text", one(anonymous="true")),
    ("too-many-entries", {"allow": [entry()] * 101}),
    ("too-many-requests", one(requests=[f"/{i}" for i in range(101)])),
    ("too-many-callers", of_callers(101)),
    ("too-many-values", {"allow": [entry(serviceAccounts=["a/b"] * 100, requests=["*"] * 100)] * 100}),
    ("too-large", of_size(65537)),
    *((f"subject-{i}", one(subjects=[each])) for i, each in enumerate(["", " a", "a ", "a\tb", "a\0b"])),
    *((f"request-{i}", one(requests=[each])) for i, each in enumerate(BAD_REQUESTS)),
    *((f"account-{i}", one(serviceAccounts=[each])) for i, each in enumerate(BAD_ACCOUNTS)),
]
