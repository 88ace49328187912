"""Sells a report over HTTP, and only to a caller that signs its requests."""

import argparse
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

REPORT = {"title": "Widget sales", "quarter": "Q3", "units": 1250}
PRICE = 100


def verified_terms(webhook: Webhook, body: bytes, headers: dict[str, str]) -> Any:
    """Checks the signature on the body, and then the one on the terms."""
    webhook.verify(body, headers, json_parse=False)
    of_terms = {
        "webhook-id": headers["webhook-id"] + ":terms",
        "webhook-timestamp": headers["webhook-timestamp"],
        "webhook-signature": headers.get("quittance-terms-signature", ""),
    }
    return webhook.verify(headers.get("quittance-terms", ""), of_terms)


class Handler(BaseHTTPRequestHandler):
    webhook: Webhook

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            terms = verified_terms(self.webhook, body, headers)
        except WebhookVerificationError:
            return self.send_error(HTTPStatus.UNAUTHORIZED)
        if terms["tool"] != "report":
            return self.send_error(HTTPStatus.NOT_FOUND)
        if terms["currency"] != "USD" or terms["amount_held"] < PRICE:
            return self.send_error(HTTPStatus.PAYMENT_REQUIRED)

        output = json.dumps(REPORT).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(output)))
        self.end_headers()
        self.wfile.write(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9000)
    parser.add_argument("--secret-file", type=Path, required=True)
    options = parser.parse_args()
    Handler.webhook = Webhook(options.secret_file.read_text("utf-8-sig").strip())
    ThreadingHTTPServer(("127.0.0.1", options.port), Handler).serve_forever()
