"""Amazon S3 and compatible servers, through botocore.

pyarrow's S3 client cannot abort an upload, copy an object over 5 GiB, choose a part size or address
a key that contains "//", and it writes a marker object for each ancestor of a key.
"""

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

from botocore.exceptions import ClientError, ParamValidationError

from mrfast.storage.file_system import DirectoryEntry
from mrfast.storage.remote.base import ProgressCallback, SeekableReader, Store, make_status_error
from mrfast.storage.remote.concurrency import run_concurrently
from mrfast.storage.remote.retry import SHORT_ATTEMPTS
from mrfast.storage.remote.s3_client import create_client

# S3's limits for one CopyObject request and for one multipart upload.
MAX_COPY_BYTES = 5 << 30
MAX_PART_COUNT = 10_000
# Parts are streamed from their file, so their size costs no memory.
MIN_UPLOAD_PART_BYTES = 16 << 20
MIN_COPY_PART_BYTES = 256 << 20

# The user metadata by which a writer recognizes its own object after a lost reply.
_WRITE_ID = "mrfast-write-id"


class S3Store(Store):
    has_atomic_upload = True

    def __init__(self, base_url: str) -> None:
        super().__init__(base_url)
        self._bucket = base_url.partition("://")[2]
        self._secrets = [os.environ.get("AWS_SESSION_TOKEN", "")]  # the value is sent as a header
        self._client = self._run_with_retries(base_url, create_client, SHORT_ATTEMPTS)

    def _get_key(self, url: str) -> str:
        return url[len(self.base_url) + 1 :]

    def _send_request(self, method: str, url: str, **parameters: Any) -> Any:
        call = getattr(self._client, method)
        return call(Bucket=self._bucket, Key=self._get_key(url), **parameters)

    def _convert_error(self, error: Exception, url: str) -> OSError:
        if isinstance(error, ParamValidationError):
            error = OSError(errno.EINVAL, " ".join(str(error).split()))
        elif isinstance(error, ClientError):
            code, status = error.response["Error"].get("Code"), _get_status(error)
            message = f"{error.operation_name} failed: {code} ({status})"
            if detail := error.response["Error"].get("Message"):
                message += f": {detail}"
            # These two error codes have a 4xx status, but mean neither a missing key nor an invalid
            # request.
            error = make_status_error(
                {"RequestTimeout": 408, "NoSuchBucket": 400}.get(code, status), message
            )
        return super()._convert_error(error, url)

    def _make_entry(self, key: str, size: int, fields: dict[str, Any]) -> DirectoryEntry:
        # Only listings report timestamps with milliseconds.
        modified = int(fields["LastModified"].timestamp()) * 1000 if "LastModified" in fields else 0
        etag = fields.get("ETag", "").strip('"')
        return DirectoryEntry(f"{self.base_url}/{key}", False, size, modified, etag)

    def _list_page(self, prefix: str, **parameters: Any) -> Any:
        page = self._client.list_objects_v2(Bucket=self._bucket, Prefix=prefix, **parameters)
        # botocore parses an empty reply as a listing without keys.
        is_complete = page.get("NextContinuationToken") or not page.get("IsTruncated")
        if not is_complete or not page.keys() & {"IsTruncated", "KeyCount", "Contents", "Name"}:
            raise OSError("ListObjectsV2 returned an incomplete listing")
        return page

    def _list_pages(
        self, url: str, max_attempts: int | None = None, **parameters: Any
    ) -> Iterator[Any]:
        prefix = self._get_key(f"{url}/")
        while True:
            page = self._run_with_retries(
                url, partial(self._list_page, prefix, **parameters), max_attempts
            )
            yield page
            if not page.get("IsTruncated"):
                return
            parameters["ContinuationToken"] = page["NextContinuationToken"]

    def _find_first_key(self, prefix: str) -> str | None:
        """Return the first key with `prefix`.

        A page may be empty although more keys follow, for example after deletions in a versioned
        bucket.
        """
        page = self._list_page(prefix, MaxKeys=1)
        while not page.get("Contents") and page.get("IsTruncated"):
            page = self._list_page(prefix, ContinuationToken=page["NextContinuationToken"])
        return str(page["Contents"][0]["Key"]) if page.get("Contents") else None

    def _stat_entry(self, url: str) -> DirectoryEntry:
        """Return the entry of `url`.

        A prefix takes precedence over an empty object of the same name, which is a directory
        marker.
        """
        if not (key := self._get_key(url)):
            self._list_page("", MaxKeys=1)
            return DirectoryEntry(url, True)
        entry, denial = None, None
        try:
            reply = self._send_request("head_object", url)
            entry = self._make_entry(key, reply["ContentLength"], reply)
        except ClientError as error:
            if _get_status(error) not in (403, 404):
                raise
            denial = error if _get_status(error) == 403 else None
        if entry and entry.size:
            return entry
        if self._find_first_key(f"{key}/") is not None:
            return DirectoryEntry(url, True)
        if entry:
            return entry
        # Without the permission to list the entire bucket, S3 replies 403 for a missing key too.
        if denial and self._find_first_key(key) == key:
            raise denial
        raise FileNotFoundError

    def get_size(self, url: str) -> int:
        return int(
            self._run_with_retries(
                url, lambda: self._send_request("head_object", url)["ContentLength"]
            )
        )

    def _list_directory(self, url: str) -> list[DirectoryEntry]:
        files, directories = [], set()
        for page in self._list_pages(url, Delimiter="/"):
            files += [
                self._make_entry(item["Key"], item["Size"], item)
                for item in page.get("Contents", ())
            ]
            directories |= {
                f"{self.base_url}/{item['Prefix'].removesuffix('/')}"
                for item in page.get("CommonPrefixes", ())
            }
        if not files and not directories and url != self.base_url:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)

        def is_marker(file: DirectoryEntry) -> bool:
            has_marker_name = file.path.endswith(("/", "_$folder$")) or file.path in directories
            return has_marker_name and not file.size

        return [
            *(file for file in files if not is_marker(file)),
            *(DirectoryEntry(directory, True) for directory in directories),
        ]

    def list_subdirectory(self, url: str) -> list[DirectoryEntry]:
        # Some compatible servers list a prefix that no longer has any keys.
        with suppress(FileNotFoundError):
            return self.list_directory(url)
        return []

    def _read_range(self, url: str, start: int, end: int) -> bytes:
        reply = self._send_request("get_object", url, Range=f"bytes={start}-{end - 1}")
        return bytes(reply["Body"].read())

    def upload_file(self, source: BinaryIO, url: str, on_progress: ProgressCallback = int) -> None:
        size, metadata = source.seek(0, os.SEEK_END), _make_write_metadata()
        lock, progress = threading.Lock(), threading.Event()

        def put_object() -> None:
            body = _FileSlice(source, range(size), lock, on_progress)
            self._send_request("put_object", url, Body=body, Metadata=metadata)

        def upload_part(byte_range: range, **part: Any) -> str:
            body = _FileSlice(source, byte_range, lock, progress.set)
            return str(self._send_request("upload_part", url, Body=body, **part)["ETag"])

        def report_progress() -> None:
            if progress.is_set():
                progress.clear()
                on_progress()

        if size <= MIN_UPLOAD_PART_BYTES:
            self._commit_object(url, metadata, put_object)
        else:
            ranges = split_into_parts(size, MIN_UPLOAD_PART_BYTES)
            self._write_parts(url, ranges, upload_part, report_progress)

    def copy_file(self, source_url: str, target_url: str) -> None:
        source = {"Bucket": self._bucket, "Key": self._get_key(source_url)}
        size, metadata = self.get_size(source_url), _make_write_metadata()

        def copy_object() -> None:
            # S3 sends the status 200 before it copies. Only the body confirms the result.
            options = {"CopySource": source, "Metadata": metadata, "MetadataDirective": "REPLACE"}
            reply = self._send_request("copy_object", target_url, **options)
            if not reply.get("CopyObjectResult"):
                raise OSError("CopyObject returned no result")

        def copy_part(byte_range: range, **part: Any) -> str:
            part["CopySourceRange"] = f"bytes={byte_range.start}-{byte_range.stop - 1}"
            reply = self._send_request("upload_part_copy", target_url, CopySource=source, **part)
            return str(reply["CopyPartResult"]["ETag"])

        if size <= MAX_COPY_BYTES:
            self._commit_object(target_url, metadata, copy_object)
        else:
            self._write_parts(target_url, split_into_parts(size, MIN_COPY_PART_BYTES), copy_part)

    def move_path(self, source_url: str, target_url: str) -> None:
        self.copy_file(source_url, target_url)

    def _write_parts(
        self,
        url: str,
        ranges: list[range],
        write_part: Callable[..., str],
        on_poll: ProgressCallback = int,
    ) -> None:
        """Run a multipart upload, and abort it on any exception. `write_part` returns an ETag."""
        metadata = _make_write_metadata()
        create = partial(self._send_request, "create_multipart_upload", url, Metadata=metadata)
        upload_id = self._run_with_retries(url, lambda: create()["UploadId"])

        parts: dict[int, dict[str, Any]] = {}

        def write_with_retries(index: int) -> None:
            write = partial(write_part, ranges[index], UploadId=upload_id, PartNumber=index + 1)
            parts[index] = {"PartNumber": index + 1, "ETag": self._run_with_retries(url, write)}

        def complete_upload() -> None:
            manifest = {"Parts": [parts[index] for index in range(len(ranges))]}
            method = "complete_multipart_upload"
            reply = self._send_request(method, url, UploadId=upload_id, MultipartUpload=manifest)
            if not reply.keys() & {"ETag", "Key"}:
                raise OSError("CompleteMultipartUpload returned no result")

        try:
            run_concurrently(write_with_retries, range(len(ranges)), on_poll)
            self._commit_object(url, metadata, complete_upload)
        except BaseException:
            abort = partial(self._send_request, "abort_multipart_upload", url, UploadId=upload_id)
            with suppress(OSError):
                self._run_with_retries(url, abort, SHORT_ATTEMPTS)
            raise

    def _commit_object(self, url: str, metadata: dict[str, str], send: Callable[[], None]) -> None:
        """Retry the request that creates `url`.

        The request has succeeded if the object has `metadata`.
        """
        try:
            self._run_with_retries(url, send)
        except OSError:
            with suppress(OSError):
                reply = self._run_with_retries(
                    url, partial(self._send_request, "head_object", url), SHORT_ATTEMPTS
                )
                if metadata[_WRITE_ID] in reply.get("Metadata", {}).values():
                    return
            raise

    def _create_directory(self, url: str, private: bool) -> None:
        """Do nothing, since a prefix exists as soon as it contains a key."""

    def _remove_file(self, url: str) -> None:
        self._send_request("delete_object", url)

    def remove_directory(self, url: str, max_attempts: int | None = None) -> None:
        # DeleteObjects is not used, since servers disagree on the checksum that it requires.
        directory_urls = set()
        for page in self._list_pages(url, max_attempts):
            urls = [f"{self.base_url}/{item['Key']}" for item in page.get("Contents", ())]
            run_concurrently(partial(self.remove_file, max_attempts=max_attempts), urls)
            directory_urls |= {child_url.rpartition("/")[0] for child_url in urls}
        # A server backed by a file system keeps its directories until they are deleted too.
        for directory_url in sorted(directory_urls, reverse=True):
            self.discard_path(f"{directory_url}/")


def split_into_parts(size: int, min_part_size: int) -> list[range]:
    """Return at most MAX_PART_COUNT consecutive byte ranges that cover `size` bytes."""
    part_size = max(min_part_size, -(-size // MAX_PART_COUNT))
    return [range(start, min(size, start + part_size)) for start in range(0, size, part_size)]


def _make_write_metadata() -> dict[str, str]:
    return {_WRITE_ID: os.urandom(16).hex()}


def _get_status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


class _FileSlice(SeekableReader):
    """A request body: a byte range of a file that several threads read under `lock`."""

    def __init__(
        self, file: BinaryIO, byte_range: range, lock: threading.Lock, on_read: ProgressCallback
    ) -> None:
        super().__init__(len(byte_range))
        self._file = file
        self._range = byte_range
        self._lock = lock
        self._on_read = on_read

    def read(self, size: int = -1) -> bytes:
        remaining = max(0, len(self._range) - self._offset)
        count = remaining if size < 0 else min(size, remaining)
        with self._lock:
            self._file.seek(self._range.start + self._offset)
            data = self._file.read(count)
        if len(data) != count:
            raise OSError("the local file was truncated during the upload")
        self._offset += count
        self._on_read()
        return data
