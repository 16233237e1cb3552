# Build with `podman build -t assay .` or `docker build -f Containerfile -t assay .`. docs/containers.md has the rest.
# Both images must be of one Debian release, because the binary uses that release's libraries.
ARG BUILD_IMAGE=docker.io/library/gcc:16-trixie
ARG BASE_IMAGE=docker.io/library/debian:trixie-slim

FROM $BUILD_IMAGE AS build
COPY scripts/need-packages /src/scripts/
RUN /src/scripts/need-packages build
COPY . /src
ARG CFLAGS=-O2
RUN make -C /src -j"$(nproc)" && strip /src/build/assay

# The pool and the node have one user ID, so that the pool can read the node's cookie.
FROM $BASE_IMAGE AS base
RUN useradd --uid 10333 --user-group --home-dir /data --shell /usr/sbin/nologin assay && \
	install -d -o assay -g assay -m 750 /data /cookie
WORKDIR /data

FROM base AS litecoind
RUN apt-get update && apt-get install -y --no-install-recommends litecoind && rm -rf /var/lib/apt/lists/*
USER 10333:10333
ENTRYPOINT ["litecoind"]

FROM base AS assay
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libevent-core-2.1-7t64 \
	libevent-extra-2.1-7t64 libevent-openssl-2.1-7t64 libjansson4 libsecp256k1-2 libsqlite3-0 libzmq5 \
	ocl-icd-libopencl1 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/build/assay /usr/local/bin/assay
USER 10333:10333
VOLUME /data
EXPOSE 3333 8080
ENTRYPOINT ["assay"]
CMD ["serve", "-c", "/etc/assay/assay.json"]
