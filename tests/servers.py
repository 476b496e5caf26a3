"""Small servers of a test's own, on loopback."""

import contextlib
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def serving(answer, reply_headers=None):
    """Yields its URL. `answer` maps a path, headers and a body to a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = answer(self.path, self.headers, body)
            self.send_response(status)
            for name, value in (reply_headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def postgres():
    """Yields a URL with no database in it. `postgres` and `spare` are there, and empty."""
    script = 'createdb spare; echo "postgres://$PGUSER:$PGPASSWORD@$PGHOST:$PGPORT"; cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["pg_virtualenv", "-t", "sh", "-c", script], **pipes) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("postgres://"))
        finally:
            server.communicate()
