"""A stand-in for a schema registry, built from Confluent's documented API.

Usage: schema_registry.py PORT FILE. It keeps its schemas in FILE, and wants the login ada:secret.
"""

import json
import sys
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

LOGIN = "Basic " + b64encode(b"ada:secret").decode()
STORE = Path(sys.argv[2])


class Registry(BaseHTTPRequestHandler):
    def answer(self) -> None:
        known = json.loads(STORE.read_text()) if STORE.exists() else []
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        match self.command, urlsplit(self.path).path.strip("/").split("/"):
            case _ if self.headers.get("Authorization") != LOGIN:
                status, reply = 401, {"error_code": 401, "message": "Unauthorized"}
            case "POST", ["subjects", subject, "versions"]:
                sent = json.loads(body) | {"subject": subject}
                same = [it for it in known if it | sent == it]
                version = 1 + sum(it["subject"] == subject for it in known)
                status, reply = (
                    200,
                    (same or [sent | {"id": len(known) + 1, "version": version}])[0],
                )
                STORE.write_text(json.dumps(known if same else [*known, reply]))
            case "GET", ["schemas", "ids", number]:
                status, reply = found([it for it in known if str(it["id"]) == number], 40403)
            case "GET", ["subjects", subject, "versions", version]:
                versions = [it for it in known if it["subject"] == subject]
                wanted = [it for it in versions if version in ("latest", str(it["version"]))]
                status, reply = found(wanted, 40401)
        encoded = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    do_GET = do_POST = answer  # noqa: N815


def found(schemas: list[dict], code: int) -> tuple[int, dict]:
    return (200, schemas[-1]) if schemas else (404, {"error_code": code, "message": "Not found"})


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Registry)
print("listening", file=sys.stderr, flush=True)
server.serve_forever()
