"""A proxy on loopback between functions and the local server, which shows a test each call, one at a time.

Callers are told apart by their access key, which `Tap.env` sets.
"""

import http.client
import json
import logging
import re
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from stack import Aws, Env
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

# The server that answers sets these itself.
OWN_HEADERS = ("connection", "date", "server", "transfer-encoding")
# By method, and the parameter that marks the operation.
S3_OPERATIONS = {
    ("GET", "list-type"): "ListObjectsV2",
    ("GET", "uploads"): "ListMultipartUploads",
    ("POST", "uploads"): "CreateMultipartUpload",
    ("PUT", "uploadId"): "UploadPart",
    ("POST", "uploadId"): "CompleteMultipartUpload",
    ("DELETE", "uploadId"): "AbortMultipartUpload",
    ("GET", None): "GetObject",
    ("HEAD", None): "HeadObject",
    ("PUT", None): "PutObject",
    ("DELETE", None): "DeleteObject",
}


@dataclass
class Call:
    caller: str
    service: str
    operation: str
    body: bytes = field(repr=False)
    bucket: str = ""
    key: str = ""
    has_if_match: bool = False
    status: int = 0

    @classmethod
    def of(cls, request: Request) -> Self:
        [(caller, service)] = re.findall(r"Credential=([^/]+)/[^/]+/[^/]+/([^/]+)/", request.headers["Authorization"])
        if target := request.headers.get("X-Amz-Target"):
            return cls(caller, service, target.split(".")[1], request.get_data())
        plain = request.args.keys() <= {"x-id"} and "X-Amz-Copy-Source" not in request.headers
        mark = None if plain else next(name for _, name in S3_OPERATIONS if name in request.args)
        bucket, _, key = request.path[1:].partition("/")
        operation = S3_OPERATIONS[request.method, mark]
        return cls(caller, service, operation, request.get_data(), bucket, key, "If-Match" in request.headers)

    @property
    def writes(self) -> bool:
        return not self.operation.startswith(("Get", "BatchGet", "Head", "List"))

    @property
    def table(self) -> str:
        """The Glue table that it names, if any."""
        sent = json.loads(self.body) if self.service == "glue" else {}
        return sent.get("TableName") or sent.get("TableInput", sent).get("Name", "")


class Tap:
    """`refuses` is asked before each call, and `after` told before its answer leaves. No other call runs meanwhile."""

    def __init__(self, aws: Aws) -> None:
        self.aws, self.lock = aws, threading.Lock()
        self.calls: list[Call] = []
        self.errors: list[Exception] = []
        self.refuses: Callable[[Call], bool] = lambda _: False
        self.after: Callable[[Call], None] = lambda _: None

    def __enter__(self) -> Self:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.server = make_server("127.0.0.1", 0, self, threaded=True)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        if self.errors:
            raise self.errors[0]

    def env(self, caller: str) -> Env:
        return self.aws.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server.port}", "AWS_ACCESS_KEY_ID": caller}

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        # Outside of the `try`, since a caller that dies while it sends is no fault of the test.
        request.get_data()
        with self.lock:
            try:
                response = self.answer(request)
            except Exception as error:
                self.errors.append(error)
                response = Response(status=400)
        return response(environ, start_response)

    def answer(self, request: Request) -> Response:
        call = Call.of(request)
        response = Response(status=403) if self.refuses(call) else self.forward(request)
        call.status = response.status_code
        self.calls.append(call)
        self.after(call)
        return response

    def forward(self, request: Request) -> Response:
        def passed_on(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
            return {name: value for name, value in headers if name.lower() not in OWN_HEADERS}

        connection = http.client.HTTPConnection("127.0.0.1", self.aws.port)
        connection.request(request.method, request.environ["RAW_URI"], request.get_data(), passed_on(request.headers))
        with connection.getresponse() as answer:
            return Response([answer.read()], answer.status, passed_on(answer.getheaders()))
