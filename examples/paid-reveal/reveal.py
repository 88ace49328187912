"""Sells one finding: `python3 reveal.py PORT FILE` answers every call with that file.

A seller with several findings would pick one by the `finding_id` in the arguments.
"""

import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        finding = Path(sys.argv[2]).read_bytes()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(finding)))
        self.end_headers()
        self.wfile.write(finding)


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print("Selling", flush=True)
        server.serve_forever()
