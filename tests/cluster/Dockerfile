# What the tests run beside the proxy: curl as a caller, nginx as a stand-in for other services, PyJWT and Vault.
# scripts/e2e puts the vault program beside this file.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
RUN apt-get update -qq && apt-get install -qq --yes --no-install-recommends curl nginx-light \
    python3-cryptography python3-jwt \
 && apt-get clean && rm -r /var/lib/apt/lists
COPY vault /usr/bin/
USER 1000:1000
