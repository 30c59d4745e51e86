"""Sends with a real SDK: send_with_sdk.py segment|opentelemetry URL API_KEY."""

import json
import sys
from datetime import UTC, datetime

ADDRESS = "203.0.113.77"


def segment(url: str, api_key: str) -> object:
    from segment.analytics import Client

    errors: list[str] = []
    client = Client(api_key, host=url, gzip=True, on_error=lambda it, _: errors.append(str(it)))
    context = {"ip": ADDRESS, "locale": "de-DE"}
    when = datetime(2031, 5, 17, 9, 30, tzinfo=UTC)
    for _ in range(2):
        client.track("ada", "Order Completed", {"total": 19.9}, context, when, message_id="order-1")
    client.identify("ada", {"email": "ada@example.org"}, context)
    client.page(None, "Docs", "Home", {"path": "/"}, context, anonymous_id="cookie-1")
    client.screen("ada", None, "Cart")
    client.group("ada", "acme", {"plan": "pro"})
    client.alias("cookie-1", "ada")
    client.track("ada", "", {"note": api_key}, context)
    client.shutdown()
    assert not errors, errors

    stranger = Client("spw_wrong", host=url, on_error=lambda it, _: errors.append(str(it)))
    stranger.track("ada", "Refused")
    stranger.shutdown()
    return errors


def opentelemetry(url: str, api_key: str) -> object:
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
    from opentelemetry.logs import SeverityNumber
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    exporter = OTLPLogExporter(
        f"{url}/v1/logs",
        headers={"Authorization": f"Bearer {api_key}"},
        compression=Compression.Gzip,
    )
    provider = LoggerProvider(Resource.create({"service.name": "checkout", "host.name": "web-1"}))
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    logger = provider.get_logger("orders")
    with TracerProvider().get_tracer("test").start_as_current_span("pay") as span:
        attributes = {"order": 2**62, "tags": ["a", "b"]}
        logger.emit(body="card é declined", severity_text="ERROR", attributes=attributes)
    logger.emit(body="x" * (1 << 20))
    logger.emit(body="after the long one", severity_number=SeverityNumber.WARN)
    provider.shutdown()
    ids = span.get_span_context()
    return [f"{ids.trace_id:032x}", f"{ids.span_id:016x}"]


if __name__ == "__main__":
    send = {"segment": segment, "opentelemetry": opentelemetry}[sys.argv[1]]
    print(json.dumps(send(*sys.argv[2:])))
