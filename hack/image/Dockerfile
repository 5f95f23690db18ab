# From the top of the repository: docker build -f hack/image/Dockerfile -t autoscaler .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && hack/image/layout target/release/autoscaler /image

# The C library and root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /image /
# Cluster Autoscaler's chart runs ./cluster-autoscaler, a relative path.
WORKDIR /
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/autoscaler"]
