# SeaweedFS: master, volume server, filer and S3 gateway in one process.

# As in identities.json.
readonly S3_ACCESS_KEY=spillway S3_SECRET_KEY=spillway-local-only

s3_install() {
  need curl curl
  conda_tool weed seaweedfs 4.18 "put the weed program of SeaweedFS 4.18 on PATH"
}

s3_launch() {
  local flags=(
    -dir=data -ip="$ADDRESS" -ip.bind="$ADDRESS" -master.telemetry=false
    -master.port="$S3_MASTER_PORT" -master.port.grpc="$S3_MASTER_GRPC_PORT"
    -volume.port="$S3_VOLUME_PORT" -volume.port.grpc="$S3_VOLUME_GRPC_PORT"
    -filer.port="$S3_FILER_PORT" -filer.port.grpc="$S3_FILER_GRPC_PORT"
    -s3 -s3.port="$S3_PORT" -s3.port.grpc="$S3_GRPC_PORT" -s3.port.iceberg=0
    -s3.config="$COMPOSE/services/s3/identities.json"
    # A lone server has no election to hold and nobody to hand over to.
    -master.peers=none -volume.preStopSeconds=0
    # An empty volume takes no space, so their number need not follow from the free disk.
    -volume.max=10000 -master.volumeSizeLimitMB=1024
    # The default, 1% of the disk, makes a large disk read-only with gigabytes to spare.
    -volume.minFreeSpace=100MiB
  )
  mkdir -p data
  cp "$COMPOSE/services/s3/master.toml" .
  daemonize weed -logtostderr server "${flags[@]}"
}

# SeaweedFS opens a Unix socket in /tmp beside most of its ports, and leaves them there.
s3_tidy() {
  local name
  for name in "${PORT_NAMES[@]}"; do
    rm -f /tmp/seaweedfs-*-"${!name}".sock
  done
}

s3_request() {
  curl --disable --silent --fail --noproxy '*' --max-time 5 --output /dev/null \
    --aws-sigv4 aws:amz:us-east-1:s3 --user "$S3_ACCESS_KEY:$S3_SECRET_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
    --request "$1" "http://$ADDRESS:$S3_PORT/$2" "${@:3}"
}

# The gateway listens before the master knows of any volume, so only a stored object is proof. And for its first 15 s
# the master makes a volume for one new bucket only, while a write to any other hangs.
s3_answers() {
  local bucket
  for bucket in stack-probe stack-probe-2; do
    # This fails once the bucket exists.
    s3_request PUT "$bucket" || true
    s3_request PUT "$bucket/object" --data probe && s3_request GET "$bucket/object" || return
  done
}
