# One image for all four services and the command line. From the top of the checkout:
#   docker build --file deploy/Dockerfile --tag quittance:0.1.0 .

FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin quittance \
    && install --strip target/release/quittance /usr/local/bin/

FROM debian:bookworm-slim
# The public authorities, for sellers and databases whose certificates they sign.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/quittance /usr/local/bin/
USER 65532:65532
EXPOSE 7400 7401 7402 7403
ENTRYPOINT ["quittance"]
