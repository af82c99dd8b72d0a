"""A receiver of webhooks on loopback, which checks signatures with the reference library."""

import threading
from base64 import b64encode
from contextlib import contextmanager

from tests.support.stand_ins import standing_in

SECRET = "whsec_" + b64encode(bytes(range(100, 132))).decode()
PATH = "/hooks/kept-out-of-every-event-and-log"
HANG = "hang"


class Receiver:
    """Gives its `answers` in order, and the last one from then on. Each is a status, one with headers, or `HANG`."""

    def __init__(self, answers):
        self.answers, self.taken, self.released = list(answers), [], threading.Event()

    def answer(self, request):
        import standardwebhooks  # Every test loads this module.

        answer = self.answers.pop(0) if self.answers[1:] else self.answers[0]
        if answer == HANG:
            self.released.wait()
            return 503, b""
        status, *headers = answer if isinstance(answer, tuple) else (answer,)
        if status == 200:
            self.taken.append(standardwebhooks.Webhook(SECRET).verify(request.body, dict(request.headers)))
        return status, b"", *headers

    @property
    def table(self):
        return f'[[webhooks]]\nurl = "{self.url}{PATH}"\nsecret = "{SECRET}"\n'

    @property
    def ids(self):
        return [request.headers["webhook-id"] for request in self.requests]

    def said(self, *fields):
        return [(body["type"], *(body["data"].get(field) for field in fields)) for body in self.taken]


@contextmanager
def receiving(*answers):
    with standing_in(Receiver(answers or [200])) as receiver:
        try:
            yield receiver
        finally:
            receiver.released.set()
