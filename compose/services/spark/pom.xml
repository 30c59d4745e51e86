<!-- Not a build: the jars that pyspark needs in order to read Avro from Kafka, for the benchmarks. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>spillway</groupId>
  <artifactId>stack-spark</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql-kafka-0-10_2.13</artifactId>
      <version>4.3.0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-avro_2.13</artifactId>
      <version>4.3.0</version>
    </dependency>
  </dependencies>
</project>
