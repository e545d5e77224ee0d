"""S3, a request at a time. Where s3fs makes many for one call, a failure of the last would undo them all."""

from __future__ import annotations

import contextlib
import os
import urllib.request
from collections.abc import Callable
from typing import Any

import fsspec

from feedline._extras import require
from feedline._io.remote.client import Client, Link, Page, Receiver, Retry, stated_version
from feedline._io.store import FileVersion, changed_error, parts_at_once, together
from feedline.errors import NoFilesError, StoreError

_UPLOAD_PART, _COPY_PART, _MOST_PARTS = 8 << 20, 50 << 20, 10_000
# Callers bound their own requests. botocore's ten would make them queue.
_CONNECTIONS = 128
# The options of s3fs, and of botocore's client and Config, that a link honours or that do not bear on it.
_LINK_OPTIONS = {
    *("anon", "key", "secret", "token", "username", "password", "profile", "endpoint_url", "use_ssl", "version_aware"),
    *("use_listings_cache", "default_block_size", "default_cache_type", "default_fill_cache", "max_concurrency"),
    *("client_kwargs", "aws_access_key_id", "aws_secret_access_key", "aws_session_token", "region_name"),
    *("config_kwargs", "retries", "max_pool_connections", "signature_version", "s3"),
}


def _has_proxy() -> bool:
    return bool({"http", "https"} & set(urllib.request.getproxies()))


def _version_4(signature_version: object, **_: Any) -> str | None:
    """In the older regions botocore would sign a link by version 2, which new buckets refuse."""
    return "s3v4-query" if signature_version in ("v4-query", "s3v4-query") else None


def _same_host(context: dict[str, Any], **_: Any) -> None:
    """botocore would send a link to the global host, and not to the region's as it does other requests."""
    context["use_global_endpoint"] = False


class S3Client(Client):
    uploads_whole = lists_versions = has_links = True

    def _open(self) -> Any:
        require("s3fs", self.url)
        # botocore's and s3fs's retries would multiply with ours.
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": _CONNECTIONS, **configured}
        system, path = fsspec.core.url_to_fs(self.url, use_listings_cache=False, config_kwargs=config)
        system.retries = 1
        self._bucket, self._key, version = system.split_path(path)
        self._object = {"Bucket": self._bucket, "Key": self._key} | ({"VersionId": version} if version else {})
        return system, path

    def _call(self, method: str, **arguments: Any) -> Any:
        return self.system.call_s3(method, self.system.req_kw, **arguments)

    def page(self, start: str, token: str | None) -> Page:
        folder = self._key.rstrip("/") + "/" if self._key else ""
        following = {"ContinuationToken": token} if token else {}
        reply = self._call("list_objects_v2", Bucket=self._bucket, Prefix=folder + start, Delimiter="/", **following)
        found = [(each["Prefix"][:-1], {"type": "directory"}) for each in reply.get("CommonPrefixes", ())]
        for each in reply.get("Contents", ()):
            # Some servers quote a tag only in headers.
            tag = each.get("ETag") and '"{}"'.format(each["ETag"].strip('"'))
            found.append((each["Key"], {"type": "file", "size": each["Size"], "ETag": tag}))
        if not (found or start or token) and folder:
            raise FileNotFoundError(self.url)
        if reply.get("IsTruncated") and not reply.get("NextContinuationToken"):
            raise StoreError(f"{self.url}: the server cuts its listing short", "name the objects in a list")
        entries = [(key[len(folder) :], info) for key, info in found if key != folder]
        return list(entries), reply.get("NextContinuationToken")

    def link(self) -> Link | None:
        from botocore.httpsession import get_cert_path  # type: ignore[import-untyped]

        system = self.system
        if {*system.storage_options, *system.client_kwargs, *system.config_kwargs} - _LINK_OPTIONS or _has_proxy():
            return None
        for event, handler in ("choose-signer", _version_4), ("before-parameter-build", _same_host):
            system.s3.meta.events.register(f"{event}.s3.GetObject", handler, unique_id=f"{__name__} {event}")
        bundle = system.session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
        return Link(system.url(self.path, expires=Link.SECONDS), bundle or get_cert_path(True), system.read_timeout)

    def _download(self, into: Receiver, expected: FileVersion | None) -> None:
        # s3fs's own `cat_file` starts a broken range again, and does not tell which version answered.
        reply = self._call("get_object", Range=f"bytes={into.start}-{into.stop - 1}", **self._object)

        async def stream() -> None:
            with contextlib.closing(reply["Body"]) as body:
                if expected and stated_version(reply) not in (None, expected.inode):
                    raise changed_error(self.url)
                if not reply.get("ContentRange", "bytes 0-").startswith(f"bytes {into.start}-"):
                    raise StoreError(f"{self.url}: the server does not honour ranges")
                while into.start < into.stop and (part := await body.read(into.stop - into.start)):
                    into.add(part)

        fsspec.asyn.sync(self.system.loop, stream)

    def upload(self, local: str, retry: Retry, at_once: int) -> None:
        with open(local, "rb", buffering=0) as file:

            def send(start: int, stop: int, **part: Any) -> Any:
                method = "upload_part" if part else "put_object"
                return self._call(method, Body=os.pread(file.fileno(), stop - start, start), **self._object, **part)

            self._write(os.path.getsize(local), _UPLOAD_PART, send, retry, at_once)

    def copy_from(self, source: Client, retry: Retry) -> None:
        assert isinstance(source, S3Client)

        def send(start: int, stop: int, **part: Any) -> Any:
            arguments = {"CopySource": source._object, **self._object, **part}
            if not part:
                return self._call("copy_object", **arguments)
            reply = self._call("upload_part_copy", CopySourceRange=f"bytes={start}-{stop - 1}", **arguments)
            return reply["CopyPartResult"]

        self._write(retry(source.info)["size"], _COPY_PART, send, retry, parts_at_once())

    def _write(self, size: int, part_bytes: int, send: Callable[..., Any], retry: Retry, at_once: int) -> None:
        if size <= part_bytes:
            retry(lambda: send(0, size))
            return
        starts = range(0, size, max(part_bytes, -(-size // _MOST_PARTS)))
        try:
            self._write_parts(starts, send, retry, at_once)
        except NoFilesError:
            # The upload is gone: it was completed by a request whose reply was lost, or else cleared away.
            self._write_parts(starts, send, retry, at_once)

    def _write_parts(self, starts: range, send: Callable[..., Any], retry: Retry, at_once: int) -> None:
        upload = retry(lambda: self._call("create_multipart_upload", **self._object))["UploadId"]

        def part(start: int) -> dict[str, Any]:
            number, stop = starts.index(start) + 1, min(start + starts.step, starts.stop)
            reply = retry(lambda: send(start, stop, UploadId=upload, PartNumber=number))
            return {"PartNumber": number, "ETag": reply["ETag"]}

        try:
            parts = {"MultipartUpload": {"Parts": together(part, starts, at_once)}}
            retry(lambda: self._call("complete_multipart_upload", UploadId=upload, **parts, **self._object))
        except BaseException:
            # Parts that are left behind are charged for.
            with contextlib.suppress(Exception):
                self._call("abort_multipart_upload", UploadId=upload, **self._object)
            raise
