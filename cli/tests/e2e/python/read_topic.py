"""read_topic.py TOPIC SCHEMA: decodes one record with fastavro and the published schema."""

import io
import json
import os
import sys
from pathlib import Path

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from fastavro.schema import fingerprint, to_parsing_canonical_form

HEADER_BYTES = 10

kafka = json.loads(os.environ["SITE"])["kafka"]
topic = kafka["prefix"] + sys.argv[1]
schema = json.loads((Path(__file__).parents[4] / "schemas/avro" / sys.argv[2]).read_text())

consumer = Consumer({"bootstrap.servers": ",".join(kafka["brokers"]), "group.id": topic})
consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(kafka["partitions"])])
payload = consumer.poll(60).value()
consumer.close()

read = {
    "header": payload[:HEADER_BYTES].hex(),
    "fingerprint": fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"),
    "record": fastavro.schemaless_reader(io.BytesIO(payload[HEADER_BYTES:]), schema),
}
print(json.dumps(read, default=lambda it: it.decode("latin-1") if type(it) is bytes else str(it)))
