# Any Debian 12 or later. The last stage takes only libraries and CA roots from it.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS libcurl
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends ca-certificates \
    gcc libc6-dev meson ninja-build pkg-config libevent-dev libjson-c-dev libssl-dev \
    autoconf automake dpkg-dev libtool make
# Debian's binary would bring two dozen libraries, for protocols that the proxy never speaks.
COPY packaging/image-libcurl /usr/local/bin/
RUN image-libcurl /tmp/libcurl.deb && dpkg --install --force-overwrite /tmp/libcurl.deb

FROM libcurl AS build
WORKDIR /src
COPY . .
RUN meson setup build --buildtype=release -Dc_link_args=-Wl,-z,pack-relative-relocs \
 && ninja -C build \
 && packaging/image-root build/token-issuer-proxy /image

FROM scratch
LABEL org.opencontainers.image.title=token-issuer-proxy org.opencontainers.image.version=0.3.0
COPY --from=build /image /
USER 1000:1000
ENV PATH=/usr/bin
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s CMD ["/usr/bin/token-issuer-proxy", "probe"]
ENTRYPOINT ["/usr/bin/token-issuer-proxy"]
