"""An MCP server on stdio that posts each message to the URL in its argument. Any Python 3 runs it, as a script."""

import json
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from threading import Lock, Thread
from urllib.parse import urlsplit

_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_INTERNAL_ERROR = -32603
_printing = Lock()


def main() -> None:
    # A call can wait long for a person, and must not hold up the others.
    for line in filter(bytes.strip, sys.stdin.buffer):
        Thread(target=_pass_on, args=(line,)).start()


def _pass_on(line: bytes) -> None:
    with suppress(ValueError, LookupError, TypeError):
        message = json.loads(line)
        try:
            reply = json.loads(_post(line))
        except (OSError, HTTPException, ValueError) as error:
            reply = {"jsonrpc": "2.0", "error": {"code": _INTERNAL_ERROR, "message": f"Wakeline: {error}"}}
        if "method" in message:
            # A notification has no id, and gets no reply.
            reply["id"] = message["id"]
            with _printing:
                print(json.dumps(reply), flush=True)


def _post(body: bytes) -> bytes:
    url = urlsplit(sys.argv[1])
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request("POST", url.path, body, _HEADERS)
        return connection.getresponse().read()


if __name__ == "__main__":
    main()
