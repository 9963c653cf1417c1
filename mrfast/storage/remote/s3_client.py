"""Configures botocore's S3 client from the environment.

Where botocore and the AWS SDK for C++ interpret a setting differently, this module follows the C++
SDK, so that an environment that works with pyarrow also works here.
"""

import os
import ssl
from typing import Any

import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.loaders import create_loader

from mrfast.storage.remote.base import TIMEOUT_SECONDS
from mrfast.storage.remote.concurrency import CONNECTION_COUNT

# The loader caches the parsed service model, which forked tasks inherit.
_MODEL_LOADER = create_loader()


def create_client() -> Any:
    session = _create_session()
    config = Config(
        # Public buckets can be read without credentials.
        signature_version=None if session.get_credentials() else UNSIGNED,
        # Store._run_with_retries() also covers the body of a reply, unlike botocore's retries.
        retries={"total_max_attempts": 1},
        connect_timeout=TIMEOUT_SECONDS,
        read_timeout=TIMEOUT_SECONDS,
        max_pool_connections=CONNECTION_COUNT**2,  # concurrent multipart copies
        proxies={},
        # Many compatible servers reject the optional checksum trailers.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    region = _get_variable("AWS_DEFAULT_REGION", "AWS_REGION")
    endpoint = _get_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    return session.create_client(
        "s3",
        # botocore follows S3's redirect to the bucket's own region.
        region_name=region or session.get_scoped_config().get("region") or "us-east-1",
        endpoint_url=f"https://{endpoint}" if endpoint and "://" not in endpoint else None,
        # botocore's default bundle lacks the system's private authorities.
        verify=session.get_config_variable("ca_bundle") or ssl.get_default_verify_paths().cafile,
        config=config,
    )


def _create_session() -> Any:
    session = botocore.session.Session()
    # botocore rejects an empty or undefined profile even if the environment has the credentials.
    is_optional = not session.profile or _get_variable("AWS_ACCESS_KEY_ID")
    if is_optional and session.profile not in (None, *session.available_profiles):
        session = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
    session.register_component("data_loader", _MODEL_LOADER)
    return session


def _get_variable(*names: str) -> str | None:
    """Return the first non-empty value among the environment variables `names`."""
    return next(filter(None, map(os.environ.get, names)), None)
