# syntax=docker/dockerfile:1

# Runs on the builder's own architecture and cross-compiles, so that no emulator is needed.
FROM --platform=$BUILDPLATFORM rust:1.95-slim-trixie AS build
ARG BUILDARCH TARGETARCH
RUN case "$TARGETARCH" in \
      amd64) echo x86_64 ;; \
      arm64) echo aarch64 ;; \
      *) echo "berth is built for amd64 and arm64, not for $TARGETARCH" >&2; exit 1 ;; \
    esac > /cpu \
    && rustup target add "$(cat /cpu)-unknown-linux-gnu" \
    && if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
WORKDIR /src
COPY . .
RUN --mount=type=cache,id=berth-registry-$TARGETARCH,target=/usr/local/cargo/registry \
    --mount=type=cache,id=berth-target-$TARGETARCH,target=/src/target \
    target="$(cat /cpu)-unknown-linux-gnu" \
    && if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      export "CARGO_TARGET_$(tr a-z A-Z < /cpu)_UNKNOWN_LINUX_GNU_LINKER=$(cat /cpu)-linux-gnu-gcc"; \
    fi \
    && cargo build --release --locked --target "$target" \
    && cp "target/$target/release/berth" /berth

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /berth /usr/local/bin/berth
COPY LICENSE /usr/share/doc/berth/
USER 65532:65532
ENTRYPOINT ["berth"]
CMD ["run"]
