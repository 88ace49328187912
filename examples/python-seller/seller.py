"""A Quittance seller over plain HTTP, with only the standard library.

Quittance sends `POST /TOOL` with the buyer's arguments as the JSON body. A 2xx body is
the output, and any other status ends the call unpaid.
"""

import argparse
import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

REPORT = {"title": "Widget sales", "quarter": "Q3", "units": 1250}


@dataclass(frozen=True)
class Delivery:
    output: object
    cost: int | None = None
    """What to charge, if that is less than the price."""


def report(_arguments: Any) -> Delivery:
    """Always the same, so that its digest can be promised in advance."""
    return Delivery(REPORT)


def count_words(arguments: Any) -> Delivery:
    """Charges one unit for each word of `text`."""
    words = len(arguments["text"].split())
    return Delivery({"words": words}, cost=words)


TOOLS: dict[str, Callable[[Any], Delivery]] = {
    "report": report,
    "count_words": count_words,
}


def digest(output: object) -> str:
    """Agrees with `quittance digest` where keys are ASCII and numbers are integers."""
    text = json.dumps(output, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        tool = TOOLS.get(self.path.removeprefix("/"))
        if tool is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            delivery = tool(json.loads(body))
        except (AttributeError, KeyError, TypeError, ValueError):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return

        output = json.dumps(delivery.output).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(output)))
        if delivery.cost is not None:
            self.send_header("Quittance-Cost", str(delivery.cost))
        self.end_headers()
        self.wfile.write(output)


class Server(ThreadingHTTPServer):
    # The default of 5 would drop connections when calls come in a burst.
    request_queue_size = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9000, help="0 picks a free one")
    with Server(("127.0.0.1", parser.parse_args().port), Handler) as server:
        print(f"Selling at http://127.0.0.1:{server.server_port}")
        print(f"report       {digest(REPORT)}")
        print("count_words  its digest depends on the text", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
