"""Acts as the team that owns a topic, with confluent-kafka: own_a_topic.py STEP TOPIC [ARG...]."""

import json
import os
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic
from confluent_kafka.serialization import MessageField, SerializationContext

STEP, TOPIC, *ARGUMENTS = sys.argv[1:]
KAFKA = {"bootstrap.servers": ",".join(json.loads(os.environ["SITE"])["kafka"]["brokers"])}
PARTITIONS = 3
DAY_MS = 86_400_000
ADDRESS = {"type": "record", "name": "shop.Address", "fields": [{"name": "city", "type": "string"}]}
PAYMENT = {
    "type": "record",
    "name": "shop.Payment",
    "fields": [
        {"name": "id", "type": "long"},
        {
            "name": "amount",
            "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        },
        {"name": "paidAt", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "due", "type": {"type": "int", "logicalType": "date"}},
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]}},
        {"name": "rate", "type": "float"},
        {"name": "is_gift", "type": "boolean"},
        {"name": "address", "type": ["null", "shop.Address"]},
        {"name": "tags", "type": {"type": "map", "values": ["int", "string"]}},
    ],
}


def create(configs: str) -> None:
    admin = AdminClient(KAFKA)
    topic = NewTopic(TOPIC, PARTITIONS, 1, config={"retention.ms": "-1"} | json.loads(configs))
    admin.create_topics([topic])[TOPIC].result()


def delete() -> None:
    admin = AdminClient(KAFKA)
    admin.delete_topics([TOPIC])[TOPIC].result()


def describe() -> object:
    """What only the owner may change."""
    admin, consumer = AdminClient(KAFKA), Consumer(KAFKA | {"group.id": TOPIC})
    (configs,) = admin.describe_configs([ConfigResource("topic", TOPIC)]).values()
    places = [TopicPartition(TOPIC, number) for number in range(PARTITIONS)]
    starts = [consumer.get_watermark_offsets(place)[0] for place in places]
    return [{name: it.value for name, it in configs.result().items()}, starts]


def orders(first: str, end: str, extra: str) -> None:
    """In every codec, dated over 40 days in no order, and beside an aborted transaction."""
    for place, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        producer = Producer(KAFKA | {"compression.type": codec})
        for number in range(int(first) + place, int(end), 4):
            order = {"orderId": number, "total": number / 2 if number % 2 else number}
            order |= {"userId": f"u{number % 5}", "date": "soon"} | json.loads(extra)
            when = 1_700_000_000_000 + number * 7 % 40 * DAY_MS
            key = f"{order['userId']}:{number}"
            producer.produce(TOPIC, json.dumps(order), key, timestamp=when)
        assert producer.flush(60) == 0
    producer = Producer(KAFKA | {"transactional.id": TOPIC})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(TOPIC, json.dumps({"orderId": -1}))
    producer.flush(60)
    producer.abort_transaction()


def raw(values: str) -> None:
    producer = Producer(KAFKA)
    for value in json.loads(values):
        producer.produce(TOPIC, value and value.encode("latin-1"), "raw")
    assert producer.flush(60) == 0


def oldest() -> object:
    """The value of the first record that the topic still has."""
    consumer = Consumer(KAFKA | {"group.id": TOPIC})
    consumer.assign([TopicPartition(TOPIC, number, 0) for number in range(PARTITIONS)])
    return consumer.poll(60).value().decode()


def payment(registry_url: str, number: str, *new_fields: str) -> None:
    from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroSerializer

    registry = SchemaRegistryClient({"url": registry_url, "basic.auth.user.info": "ada:secret"})
    registry.register_schema("address", Schema(json.dumps(ADDRESS), "AVRO"))
    added = [{"name": name, "type": ["null", "string"], "default": None} for name in new_fields]
    text = json.dumps(PAYMENT | {"fields": PAYMENT["fields"] + added})
    schema = Schema(text, "AVRO", [SchemaReference("shop.Address", "address", 1)])
    serialize = AvroSerializer(registry, schema, conf={"subject.name.strategy.type": "TOPIC"})
    value = {
        "id": int(number),
        "amount": Decimal("-19.90"),
        "paidAt": datetime(2031, 5, 17, 9, 30, 0, 125_000, UTC),
        "due": date(1969, 12, 31),
        "state": "PAID",
        "rate": 0.1,
        "is_gift": True,
        "address": {"city": "Zürich"},
        "tags": {"a": 1, "b": "two"},
    } | dict.fromkeys(new_fields, "new")
    producer = Producer(KAFKA)
    producer.produce(TOPIC, serialize(value, SerializationContext(TOPIC, MessageField.VALUE)))
    assert producer.flush(60) == 0


def swelling(registry_url: str, count: str) -> None:
    """Each record is 500 bytes of Avro, and 500 kB as JSON."""
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroSerializer

    registry = SchemaRegistryClient({"url": registry_url, "basic.auth.user.info": "ada:secret"})
    symbol = "S" * 1000
    states = {"type": "array", "items": {"type": "enum", "name": "Long", "symbols": [symbol]}}
    fields = [{"name": "id", "type": "long"}, {"name": "states", "type": states}]
    text = json.dumps({"type": "record", "name": "Big", "fields": fields})
    serialize = AvroSerializer(registry, text, conf={"subject.name.strategy.type": "TOPIC"})
    producer, context = Producer(KAFKA), SerializationContext(TOPIC, MessageField.VALUE)
    for number in range(int(count)):
        producer.produce(TOPIC, serialize({"id": number, "states": [symbol] * 500}, context), "big")
    assert producer.flush(60) == 0


STEPS = [create, delete, describe, orders, raw, oldest, payment, swelling]
print(json.dumps({step.__name__: step for step in STEPS}[STEP](*ARGUMENTS)))
