"""`speechwash review` in a thread of this process, and requests to it."""

import contextlib
import http.client
import json
import threading
from urllib.parse import urlsplit

from catalogs.selection.table import ClipTable
from catalogs.store.reader import open_output
from flows.review.server import ReviewServer
from flows.review.session import Review


@contextlib.contextmanager
def serving(out):
    with ClipTable(open_output(out)) as table:
        server = ReviewServer(Review(table, "cpu"))
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


def send(url, path, body=None, token=True, **headers):
    """The status and the text. The path goes as it is written."""
    address = urlsplit(url)
    if token:
        headers = {"Authorization": f"Bearer {address.query.removeprefix('token=')}"} | headers
    connection = http.client.HTTPConnection(address.netloc, timeout=300)
    method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
    connection.request(method, path, content, headers)
    response = connection.getresponse()
    return response.status, response.read().decode()
