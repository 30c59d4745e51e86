# NOT RUN: this image has never been built. Its context is the top of the repository.

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libssl-dev pkg-config
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin spillway && cp target/release/spillway /spillway

FROM debian:bookworm-slim
# For reaching Kafka, S3 and Cassandra over TLS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home spillway \
    && install --directory --owner=spillway --mode=700 /home/spillway/spillway-data
COPY --from=build /spillway /usr/local/bin/spillway
USER 10001
WORKDIR /home/spillway
# The embedded profile's data outlives the container. A cluster's node keeps its spilled events here.
VOLUME /home/spillway/spillway-data
ENV SPILLWAY_API__EVENT_SPILL_DIR=/home/spillway/spillway-data
EXPOSE 8080
ENTRYPOINT ["spillway"]
CMD ["up", "--listen", "0.0.0.0:8080"]
