"""HDFS over HTTP. Extends fsspec's client with three features of Hadoop's client.

It checks every reply, fails over to another DataNode, and requests block locations.
"""

import errno
import functools
import operator
import os
import socket
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import requests

from mrfast.storage.remote.base import (
    TIMEOUT_SECONDS,
    ProgressCallback,
    Store,
    make_status_error,
    read_blocks,
)
from mrfast.storage.remote.fsspec_store import FsspecStore

# Nodes are excluded by IP address, so the NameNode may repeat a node that shares its address.
MAX_REDIRECTS = 32
_CONNECTION_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


class WebHdfsStore(FsspecStore):
    renames_directories = True
    move_path = Store.move_path

    def __init__(self, base_url: str) -> None:
        super().__init__(base_url)
        session = self._fs.session
        session.request = functools.partial(session.request, timeout=TIMEOUT_SECONDS)
        self._excluded_nodes: set[str] = set()
        self._get_blocks = functools.cache(self._locate_blocks)

    def _call_namenode(self, operation: str, method: str, url: str, **arguments: object) -> Any:
        return self._fs._call(operation, method, self._get_path(url), redirect=False, **arguments)

    def _convert_error(self, error: Exception, url: str) -> OSError:
        if isinstance(error, requests.HTTPError):
            error = _make_reply_error("the NameNode", error.response)
        return super()._convert_error(error, url)

    def _call_datanode(
        self, operation: str, method: str, url: str, body: Callable[[], Any], **arguments: object
    ) -> Any:
        """Send a request to a DataNode, and fail over to other DataNodes.

        The NameNode redirects to a dead DataNode until it detects the failure, which takes minutes.
        """
        failures: dict[str, Exception] = {}
        for _ in range(MAX_REDIRECTS):
            addresses = ",".join({_resolve_address(node) for node in self._excluded_nodes})
            try:
                reply = self._call_namenode(
                    operation, method, url, excludedatanodes=addresses, **arguments
                )
            except RuntimeError:  # there may be no other node, and an excluded node may be up again
                if self._excluded_nodes <= failures.keys():
                    raise
                self._excluded_nodes = set(failures)
                continue
            if not reply.is_redirect:  # a gateway transfers the data itself
                if method == "get":
                    return reply
                return self._transfer_data(method, reply.request.url, body())
            location = reply.headers["Location"]
            if (node := urlsplit(location).netloc) not in failures:
                try:
                    return self._transfer_data(method, self._fs._apply_proxy(location), body())
                except _CONNECTION_ERRORS as error:
                    failures[node] = error
                    self._excluded_nodes = self._excluded_nodes | {node}
        causes = "; ".join(f"{node}: {error}" for node, error in failures.items())
        raise OSError(f"no DataNode is reachable ({causes})")

    def _transfer_data(self, method: str, location: str, data: object) -> Any:
        headers = {"Content-Type": "application/octet-stream"}
        reply = self._fs.session.request(method, location, data=data, headers=headers)
        if not reply.ok:
            raise _make_reply_error("a DataNode", reply)
        return reply

    def _read_range(self, url: str, start: int, end: int) -> bytes:
        reply = self._call_datanode("OPEN", "get", url, bytes, offset=start, length=end - start)
        return bytes(reply.content)

    def _upload_file(self, source: BinaryIO, url: str, on_progress: ProgressCallback) -> None:
        body = functools.partial(read_blocks, source, on_progress)
        self._call_datanode("CREATE", "put", url, body, overwrite="true")

    def _create_directory(self, url: str, private: bool) -> None:
        if not self._call_namenode("MKDIRS", "put", url).json()["boolean"]:
            raise OSError(errno.EINVAL, "MKDIRS returned false")
        if private:
            self._call_namenode("SETPERMISSION", "put", url, permission="700")

    def _move_path(self, source_url: str, target_url: str) -> None:
        reply = self._call_namenode(
            "RENAME", "put", source_url, destination=self._get_path(target_url)
        )
        if not reply.json()["boolean"]:
            raise OSError(errno.EINVAL, f"RENAME from {source_url} returned false")

    def replace_file(self, source_url: str, target_url: str) -> None:
        def rename_with_overwrite(source_url: str, target_url: str) -> None:
            options = {"destination": self._get_path(target_url), "renameoptions": "OVERWRITE"}
            reply = self._call_namenode("RENAME", "put", source_url, **options)
            # The NameNode's reply is empty. An HttpFS gateway ignores `renameoptions`.
            if reply.content and not reply.json()["boolean"]:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))

        self._retry_rename(rename_with_overwrite, source_url, target_url)

    def copy_permissions(self, source_url: str, target_url: str) -> None:
        def get_status(url: str) -> Any:
            return self._run_with_retries(url, lambda: self._fs.info(self._get_path(url)))

        def list_statuses(url: str) -> Any:
            return self._run_with_retries(
                url, lambda: self._fs.ls(self._get_path(url), detail=True)
            )

        def restrict_path(url: str, status: Any, sources: list[Any]) -> None:
            mode = functools.reduce(
                operator.and_, (int(source["permission"], 8) for source in sources)
            )
            if status["group"] != (group := sources[0]["group"]):
                try:
                    self._run_with_retries(
                        url, lambda: self._call_namenode("SETOWNER", "put", url, group=group)
                    )
                except PermissionError:  # the group bits would apply to another group
                    mode &= ~0o070 | (mode & 0o007) << 3
            if mode != int(status["permission"], 8):
                permission = f"{mode:o}"
                self._run_with_retries(
                    url,
                    lambda: self._call_namenode("SETPERMISSION", "put", url, permission=permission),
                )

        def restrict_tree(source_url: str, url: str) -> None:
            sources = {status["pathSuffix"]: status for status in list_statuses(source_url)}
            files = [status for status in sources.values() if status["type"] == "file"]
            for status in list_statuses(url):
                name = status["pathSuffix"]
                if name in sources and sources[name]["type"] == status["type"]:
                    if status["type"] == "directory":
                        restrict_tree(f"{source_url}/{name}", f"{url}/{name}")
                    restrict_path(f"{url}/{name}", status, [sources[name]])
                elif files and status["type"] == "file":
                    restrict_path(f"{url}/{name}", status, files)

        if (source := get_status(source_url))["type"] == "directory":
            restrict_tree(source_url, target_url)
        restrict_path(target_url, get_status(target_url), [source])

    def _remove_file(self, url: str) -> None:
        self._call_namenode("DELETE", "delete", url, recursive="false")

    def _remove_directory(self, url: str) -> None:
        self._call_namenode("DELETE", "delete", url, recursive="true")

    def _locate_blocks(self, url: str) -> list[tuple[int, set[str]]]:
        # Locations are only a scheduling hint, and Hadoop before 3.4 does not report them.
        with suppress(OSError):
            call = functools.partial(self._call_namenode, "GETFILEBLOCKLOCATIONS", "get", url)
            blocks = self._run_with_retries(
                url, lambda: call().json()["BlockLocations"]["BlockLocation"], 1
            )
            return [
                (
                    block["offset"],
                    {*block["hosts"], *(name.rpartition(":")[0] for name in block["names"])},
                )
                for block in blocks
            ]
        return []

    def get_hosts(self, url: str, start: int, end: int) -> set[str]:
        blocks = self._get_blocks(url)
        index = bisect_right(blocks, (start + end) // 2, key=lambda block: block[0])
        return blocks[index - 1][1] if index else set()


def _make_reply_error(server: str, reply: Any) -> OSError:
    # Hadoop replies 403 to every IOException, even a transient exception, and names the exception's
    # class.
    is_transient = "RemoteException" in reply.text and "AccessControl" not in reply.text
    status = 503 if reply.status_code == 403 and is_transient else reply.status_code
    return make_status_error(status, f"{server} replied {reply.status_code}: {reply.text[:300]}")


def _resolve_address(node: str) -> str:
    """Return the IP address of `node`, by which the NameNode identifies it."""
    host = urlsplit(f"//{node}").hostname or ""
    try:
        return socket.gethostbyname(host)
    except OSError:
        return host
