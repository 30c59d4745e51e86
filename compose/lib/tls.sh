# A certificate authority of the stack's own, and the one certificate that all its servers show.

# Of the keystore, and of Kafka's user.
readonly PASSWORD=spillway-local-only

make_certificates() {
  local request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650)
  [[ ! -f $DIR/tls/server.p12 ]] || return 0
  need openssl openssl
  mkdir -p "$DIR/tls"
  cd "$DIR/tls" || exit
  {
    "${request[@]}" -subj "/CN=Spillway stack" -keyout ca.key -out ca.pem &&
      "${request[@]}" -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE \
        -addext subjectAltName=DNS:localhost,IP:127.0.0.1,IP:127.0.0.2,IP:127.0.0.3 &&
      openssl pkcs12 -export -inkey server.key -in server.pem -passout "pass:$PASSWORD" -out server.p12
  } 2>log || die_with_log tls "certificates could not be made; they need OpenSSL 3"
  # Whoever trusts this authority should not have to trust everyone who can read the folder.
  rm ca.key
}
