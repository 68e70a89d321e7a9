"""A stand-in for Cloud Storage's JSON API: as much of it as gcsfs and TensorStore call."""

import email
import http.server
import itertools
import json
import re
import threading
from urllib.parse import parse_qsl, quote, unquote, urlsplit


class Bucket(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects = {}  # By name: its bytes and its generation.
        self.generations, self.lock = itertools.count(1), threading.Lock()
        self.address = f"127.0.0.1:{self.server_port}"

    def describe(self, name):
        data, generation = self.objects[name]
        about = {"kind": "storage#object", "name": name, "bucket": "lab", "size": str(len(data))}
        when = dict.fromkeys(("updated", "timeCreated"), "2025-01-01T00:00:00.000Z")
        return about | when | {"generation": str(generation), "metageneration": "1"}

    def put(self, name, data):
        self.objects[name] = data, next(self.generations)
        return self.describe(name)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        with self.server.lock:
            status, content, headers = self.route(url.path, dict(parse_qsl(url.query)), body)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def route(self, path, query, body):
        bucket = self.server
        found = re.search(r"/b/lab(/o)?/?([^/]*)(?:/rewriteTo/b/lab/o/(.*))?$", path)
        name = query.get("name") or unquote(found[2] if found else "")
        data, generation = bucket.objects.get(name, (None, 0))
        if not found or (found[2] and data is None):
            return 404, {"error": {"code": 404, "message": "Not found"}}, {}
        if int(query.get("ifGenerationMatch", generation)) != generation:
            return 412, {"error": {"code": 412, "message": "Precondition failed"}}, {}
        if int(query.get("ifGenerationNotMatch", -1)) == generation:
            return 304, b"", {}
        if path.startswith("/upload"):
            return self.upload(name, query["uploadType"], body)
        if not name:
            return 200, self.listing(query) if found[1] else {"name": "lab"}, {}
        if found[3]:
            return 200, {"done": True, "resource": bucket.put(unquote(found[3]), data)}, {}
        if self.command == "DELETE":
            del bucket.objects[name]
            return 204, b"", {}
        if query.get("alt") != "media":
            return 200, bucket.describe(name), {}
        headers = {"x-goog-generation": generation}
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            return 200, data, headers
        first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return 206, data[first : last + 1], headers

    def upload(self, name, kind, body):
        bucket = self.server
        if kind == "multipart":
            head = f"Content-Type: {self.headers['Content-Type']}\n\n".encode()
            about, content = email.message_from_bytes(head + body).get_payload()
            name, body = json.loads(about.get_payload())["name"], content.get_payload(decode=True)
        if kind == "resumable":
            where = f"/upload/b/lab/o?uploadType=media&name={quote(json.loads(body)['name'])}"
            return 200, {}, {"Location": f"http://{bucket.address}{where}"}
        return 200, bucket.put(name, body), {}

    def listing(self, query):
        prefix = query.get("prefix", "")
        names = sorted(name for name in self.server.objects if name.startswith(prefix))
        deeper = [n for n in names if query.get("delimiter") and "/" in n[len(prefix) :]]
        folders = sorted({name[: name.index("/", len(prefix)) + 1] for name in deeper})
        items = [self.server.describe(name) for name in names if name not in deeper]
        return {"kind": "storage#objects", "items": items, "prefixes": folders}

    def log_message(self, *arguments):
        pass
