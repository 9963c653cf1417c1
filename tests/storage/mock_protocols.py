"""The subsets of S3, WebHDFS and a static web server that the clients use.

In each, `files` maps a path without a leading slash to its content.
"""

import gzip
import hashlib
import itertools
import json
import os
import posixpath
import re
from email.utils import formatdate
from urllib.parse import quote, unquote, urlencode
from xml.sax.saxutils import escape

from tests.storage.mock_server import MockServer, Reply, make_range_reply


def _make_xml(tag, children="", **fields):
    elements = "".join(f"<{name}>{escape(str(text))}</{name}>" for name, text in fields.items())
    return f"<{tag}>{elements}{children}</{tag}>"


def _make_xml_reply(status, tag, children="", **fields):
    return Reply(status, _make_xml(tag, children, **fields).encode())


def _compute_etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


class MockS3(MockServer):
    """The options are `page_size`, `max_copy_size`, `writable_prefix`, `accessible_prefix`, and
    `has_empty_prefix`, a prefix whose listing shows a subdirectory without keys.
    """

    def reset_state(self, files=(), **options):
        super().reset_state(files, **options)
        self._uploads, self._metadata = {}, {}

    def get_root_url(self):
        return "s3://bucket"

    def get_pending_upload_count(self):
        return len(self._uploads)

    def make_error(self, status, code=None):
        code = code or {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}[status]
        return _make_xml_reply(status, "Error", Code=code, Message="from the mock")

    def build_reply(self, request):
        key, query = request.path.removeprefix("/bucket")[1:], request.query
        is_read = request.method in ("GET", "HEAD")
        if not query.get("prefix", key).startswith(self.options.get("accessible_prefix", "")):
            return self.make_error(403)
        if not is_read and not key.startswith(self.options.get("writable_prefix", "")):
            return self.make_error(403)
        if not key:
            return self._list_objects(query)
        if is_read:
            return self._get_object(key, request)
        content = request.body
        if source := request.headers.get("x-amz-copy-source"):
            content = self.files.get(unquote(source).lstrip("/").removeprefix("bucket/"))
            if content is None:
                return self.make_error(404)
            content = make_range_reply(content, request.headers["x-amz-copy-source-range"]).body
            if len(content) > self.options.get("max_copy_size", 5 << 30):
                return self.make_error(400, "InvalidRequest")
        metadata = [(k, v) for k, v in request.headers.items() if k.startswith("x-amz-meta-")]
        if "uploads" in query:
            self._uploads[upload_id := os.urandom(8).hex()] = metadata, {}
            return _make_xml_reply(200, "InitiateMultipartUploadResult", UploadId=upload_id)
        if "uploadId" in query:
            return self._continue_upload(key, request, content)
        if request.method == "DELETE":
            self.files.pop(key, None)
            return Reply(204)
        self.files[key], self._metadata[key] = content, metadata
        return self._make_write_reply("CopyObjectResult" if source else None, content)

    def _make_write_reply(self, result_tag, content):
        if result_tag:
            return _make_xml_reply(200, result_tag, ETag=_compute_etag(content))
        return Reply(200, b"", (("ETag", _compute_etag(content)),))

    def _get_object(self, key, request):
        if (content := self.files.get(key)) is None:
            return self.make_error(403 if "accessible_prefix" in self.options else 404)
        headers = ("ETag", _compute_etag(content)), ("Last-Modified", formatdate(1e9, usegmt=True))
        headers += tuple(self._metadata.get(key, ()))
        return make_range_reply(content, request.headers["Range"], headers)

    def _continue_upload(self, key, request, content):
        if (upload_id := request.query["uploadId"]) not in self._uploads:
            return self.make_error(404, "NoSuchUpload")
        if request.method == "PUT":
            self._uploads[upload_id][1][int(request.query["partNumber"])] = content
            is_copy = "x-amz-copy-source" in request.headers
            return self._make_write_reply("CopyPartResult" if is_copy else None, content)
        metadata, parts = self._uploads.pop(upload_id)
        if request.method == "DELETE":
            return Reply(204)
        content = b"".join(parts[int(n)] for n in re.findall(rb"<PartNumber>(\d+)", request.body))
        self.files[key], self._metadata[key] = content, metadata
        return self._make_write_reply("CompleteMultipartUploadResult", content)

    def _list_objects(self, query):
        prefix, items = query.get("prefix", ""), {}
        for key, content in sorted(self.files.items()):
            if not key.startswith(prefix):
                continue
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and query.get("delimiter"):
                items[f"{prefix}{name}/"] = _make_xml("CommonPrefixes", Prefix=f"{prefix}{name}/")
            else:
                fields = {"ETag": _compute_etag(content), "LastModified": "2001-09-09T01:46:40Z"}
                items[key] = _make_xml("Contents", Key=key, Size=len(content), **fields)
        if query.get("delimiter") and prefix == self.options.get("has_empty_prefix"):
            items[f"{prefix}~/"] = _make_xml("CommonPrefixes", Prefix=f"{prefix}~/")
        keys = [key for key in items if key > query.get("continuation-token", "")]
        page = keys[: int(query.get("max-keys", self.options.get("page_size", 1000)))]
        fields = {"IsTruncated": str(page != keys).lower(), "KeyCount": len(page)}
        if page != keys:
            fields["NextContinuationToken"] = page[-1]
        return _make_xml_reply(200, "ListBucketResult", "".join(map(items.get, page)), **fields)


def _make_json_reply(document, status=200):
    return Reply(status, json.dumps(document).encode())


class MockWebHdfs(MockServer):
    """The NameNode and its one DataNode. With the option `is_gateway`, it acts as HttpFS."""

    def reset_state(self, files=(), **options):
        super().reset_state(files, **options)
        self._directories, self._modes = {""}, {}
        for path in self.files:
            self._create_directory(posixpath.dirname(path))

    def get_root_url(self):
        return f"webhdfs://user@127.0.0.1:{self.get_port()}"

    def get_mode(self, path):
        return self._modes.get(path, "644" if path in self.files else "755")

    def set_mode(self, path, mode):
        self._modes[path] = mode

    def make_error(self, status):
        if status == 503:
            return Reply(503, b"Service Unavailable")
        exception = {403: "AccessControlException", 404: "FileNotFoundException"}[status]
        remote_exception = {"exception": exception, "message": f"{exception} from the mock"}
        return _make_json_reply({"RemoteException": remote_exception}, status)

    def interrupt_upload(self, request):
        self.build_reply(request)  # a DataNode keeps the bytes that it has received

    def build_reply(self, request):
        path, query = request.path.removeprefix("/webhdfs/v1").strip("/"), request.query
        operation, exists = query["op"], path in self.files or path in self._directories
        if operation in ("GETFILESTATUS", "LISTSTATUS", "OPEN", "SETPERMISSION") and not exists:
            return self.make_error(404)
        if operation in ("OPEN", "CREATE") and "datanode" not in query:
            target = f"{quote(request.path)}?{urlencode({**query, 'datanode': 1})}"
            return Reply(307, b"", (("Location", f"http://127.0.0.1:{self.get_port()}{target}"),))
        match operation:
            case "GETFILESTATUS":
                return _make_json_reply({"FileStatus": self._get_status(path, "")})
            case "LISTSTATUS":
                paths = (self.files.keys() | self._directories) - {""}
                children = [child for child in paths if posixpath.dirname(child) == path]
                statuses = [self._get_status(c, posixpath.basename(c)) for c in children]
                if path in self.files:
                    statuses = [self._get_status(path, "")]
                return _make_json_reply({"FileStatuses": {"FileStatus": statuses}})
            case "OPEN":
                return Reply(200, self.files[path][int(query["offset"]) :][: int(query["length"])])
            case "CREATE":
                self._create_directory(posixpath.dirname(path))
                self.files[path] = request.body
                return Reply(201)
            case "SETPERMISSION":
                self.set_mode(path, query["permission"])
                return Reply(200)
            case "MKDIRS":
                self._create_directory(path)
                return _make_json_reply({"boolean": True})
            case "DELETE":
                self._move_tree(path, None)
                return _make_json_reply({"boolean": exists})
            case "RENAME":
                return self._rename_path(path, query["destination"].strip("/"), exists, query)
        return Reply(400)

    def _rename_path(self, path, target, exists, query):
        if "renameoptions" in query and not self.options.get("is_gateway"):
            self._move_tree(path, target)
            return Reply(200) if exists else self.make_error(404)
        if target in self._directories:
            target += f"/{posixpath.basename(path)}"
        if is_possible := exists and target not in self.files:
            self._move_tree(path, target)
        return _make_json_reply({"boolean": is_possible})

    def _move_tree(self, root, target):
        def move_entries(entries):
            remaining = {p: v for p, v in entries.items() if not f"{p}/".startswith(f"{root}/")}
            moved = {p: v for p, v in entries.items() if target and p not in remaining}
            return remaining | {target + p.removeprefix(root): v for p, v in moved.items()}

        self.files, self._modes = move_entries(self.files), move_entries(self._modes)
        self._directories = set(move_entries(dict.fromkeys(self._directories)))

    def _create_directory(self, path):
        self._directories.update(itertools.accumulate(path.split("/"), posixpath.join))

    def _get_status(self, path, suffix):
        return {
            "pathSuffix": suffix,
            "type": "FILE" if path in self.files else "DIRECTORY",
            "length": len(self.files.get(path, b"")),
            "modificationTime": 10**12,
            "permission": self.get_mode(path),
            "group": "users",
        }


class MockHttp(MockServer):
    """A static web server.

    With the option `framing`, the server ignores ranges. With `compresses`, it also ignores
    Accept-Encoding.
    """

    def get_root_url(self):
        return f"http://127.0.0.1:{self.get_port()}"

    def make_error(self, status):
        return Reply(status, b"<html>an error page</html>")

    def build_reply(self, request):
        path = request.path[1:]
        if (content := self.files.get(path)) is not None:
            if "framing" not in self.options:
                return make_range_reply(content, request.headers["Range"])
            if self.options.get("compresses"):
                headers = (("Content-Encoding", "gzip"),)
                return Reply(200, gzip.compress(content), headers, self.options["framing"])
            return Reply(200, content, (), self.options["framing"])
        prefix = path.removesuffix("/") + "/"
        children = {p.removeprefix(prefix) for p in self.files if p.startswith(prefix)}
        if not children:
            return self.make_error(404)
        if path != prefix:
            return Reply(301, b"", (("Location", f"/{prefix}"),))
        links = {"../", "?C=N;O=D", *("".join(child.partition("/")[:2]) for child in children)}
        index = "".join(f'<a href="{link}">link</a>' for link in sorted(links))
        return Reply(200, index.encode(), (("Content-Type", "text/html"),))
