# What Kafka and Cassandra share: a JVM, and jars that Maven fetches from the service's pom.xml.

readonly COPY_JARS=org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies

# Kafka 4 needs Java 17 or later, and Cassandra 5.0 runs on nothing later.
find_java() {
  for JAVA in "${JAVA_HOME:-/usr}/bin/java" java /usr/lib/jvm/*17*/bin/java; do
    [[ $("$JAVA" -version 2>&1) == *'version "17'* ]] && return
  done
  return 1
}

# Named for the pom's checksum, so that a new version never changes the jars of a running service.
jar_folder() {
  echo "$CACHE/$1-$(sha256sum <"$COMPOSE/services/$1/pom.xml" | head --bytes=12)"
}

install_jvm_service() {
  find_java || { apt_install openjdk-17-jre-headless && find_java; } ||
    die "Java 17 is missing; set JAVA_HOME to one, or: sudo apt-get install openjdk-17-jre-headless"
  cached "$(jar_folder "$1")" fetch_jars "$1"
}

fetch_jars() {
  need mvn maven
  mvn --batch-mode --quiet --strict-checksums --file "$COMPOSE/services/$1/pom.xml" "$COPY_JARS" \
    -DincludeScope=runtime -DoutputDirectory="$(jar_folder "$1")" ||
    die "Maven could not fetch $1; check the network, and any mirror in ~/.m2/settings.xml"
}

# java_command SERVICE: sets JAVA_COMMAND. The current folder is on the classpath, for settings.
java_command() {
  JAVA_COMMAND=(
    "$JAVA" "@$COMPOSE/services/jvm.options" "@$COMPOSE/services/$1/jvm.options"
    -classpath ".:$(jar_folder "$1")/*"
  )
}
