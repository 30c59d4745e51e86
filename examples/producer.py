"""Sends likes straight to Spillway's `events` topic.

pip install confluent-kafka fastavro
python examples/producer.py --brokers 127.0.0.1:9092 u001 u002
"""

import argparse
import io
import json
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path

import fastavro
from confluent_kafka import KafkaError, Message, Producer
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form

SCHEMA = load_schema(str(Path(__file__).parent.parent / "schemas/avro/event.v2.avsc"))
# Avro's single-object encoding: two marker bytes, then the schema's fingerprint.
HEADER = b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(SCHEMA), "CRC-64-AVRO"))
WAIT_SECONDS = 60


def like(event_id: str, user_id: str) -> bytes:
    event = {
        "producer": "example",
        "event_id": event_id,
        "kind": "like",
        "user_id": user_id,
        "properties": json.dumps({"source": "example"}),
        "occurred_at": datetime.now(UTC),
    }
    body = io.BytesIO()
    fastavro.schemaless_writer(body, SCHEMA, event)
    return HEADER + body.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description="Sends a like for each user.")
    parser.add_argument("--brokers", default="127.0.0.1:9092")
    parser.add_argument("--topic", default="events", help="after `kafka.prefix`, if that is set")
    parser.add_argument("users", nargs="+")
    arguments = parser.parse_args()

    failures: list[KafkaError] = []

    def delivered(error: KafkaError | None, _message: Message) -> None:
        if error is not None:
            failures.append(error)

    # With idempotence, the client's own retries make no second record.
    producer = Producer({"bootstrap.servers": arguments.brokers, "enable.idempotence": True})
    for user_id in arguments.users:
        # The key sends every copy of an event to one partition, where only the first one counts.
        event_id = str(uuid.uuid4())
        record = like(event_id, user_id)
        producer.produce(arguments.topic, record, key=event_id, on_delivery=delivered)
    if producer.flush(WAIT_SECONDS) > 0:
        sys.exit(f"Kafka did not answer within {WAIT_SECONDS} s")
    if failures:
        sys.exit(f"{len(failures)} events were refused: {failures[0].str()}")


if __name__ == "__main__":
    main()
