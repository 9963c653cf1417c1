"""The environment variables and URL forms that configure the clients."""

import re
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import fsspec
import pytest

import mrfast
from mrfast.errors import redact_credentials
from mrfast.storage.remote.stores import check_url, get_store


class RecordingHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        scope = re.search(r"Credential=([^/]*)/\d+/([^/]*)", self.headers.get("Authorization", ""))
        self.server.requests.append((self.path, *(scope.groups() if scope else ())))
        region = self.server.bucket_region
        self.send_response(301 if region and scope[2] != region else 206)
        if region:
            self.send_header("x-amz-bucket-region", region)
        self.send_header("Content-Length", "1")
        self.send_header("Content-Range", "bytes 0-0/1")
        self.end_headers()

    do_GET = do_HEAD


@pytest.fixture
def start_recorder(s3, monkeypatch, tmp_path):
    """The `s3` fixture resets the environment and the cached stores."""
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)

    def start_server(*, use_tls=False):
        server = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), RecordingHandler))
        server.requests, server.address = [], f"127.0.0.1:{server.server_port}"
        server.bucket_region = None
        if use_tls:
            certificate_path, key_path = create_certificate(tmp_path)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate_path, key_path)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.certificate_path = str(certificate_path)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(server.shutdown)
        return server

    with ExitStack() as cleanup:
        yield start_server


def create_certificate(directory):
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / "cert.pem", directory / "key.pem"


def get_size(url="s3://bucket/a"):
    return get_store(url).get_size(url)


NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


@pytest.mark.parametrize(
    ("variables", "expected_scope"),
    [
        ({"AWS_DEFAULT_REGION": "a", "AWS_REGION": "b"}, ("dummy-key", "a")),
        ({"AWS_DEFAULT_REGION": "", "AWS_REGION": "b"}, ("dummy-key", "b")),
        ({"AWS_DEFAULT_REGION": ""}, ("dummy-key", "us-east-1")),
        ({"AWS_PROFILE": "undefined"}, ("dummy-key", "us-east-1")),
        ({**NO_KEYS, "AWS_PROFILE": "p", "AWS_DEFAULT_REGION": ""}, ("profile-key", "c")),
        ({**NO_KEYS, "AWS_PROFILE": ""}, ()),
        (NO_KEYS, ()),
    ],
)
def test_s3_credentials_and_region_follow_the_precedence_rules(
    start_recorder, monkeypatch, write_file, variables, expected_scope
):
    server = start_recorder()
    profile = "[profile p]\nregion=c\naws_access_key_id=profile-key\naws_secret_access_key=s\n"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(write_file("config", profile)))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.address}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert get_size() == 1
    assert server.requests == [("/bucket/a", *expected_scope)]


def test_undefined_profile_without_other_credentials_is_an_error(s3, monkeypatch):
    for name, value in {**NO_KEYS, "AWS_PROFILE": "undefined"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(mrfast.UsageError, match=r"profile \(undefined\) could not be found"):
        mrfast.run(mrfast.Job(), "s3://bucket/a")


def test_s3_ignores_the_proxy_variables(start_recorder, monkeypatch):
    server, proxy = start_recorder(), start_recorder()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.address}")
    monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
    monkeypatch.setenv("no_proxy", "")
    assert get_size() == 1
    assert (len(server.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "AWS_CA_BUNDLE"])
@pytest.mark.parametrize("scheme", ["https://", ""])
def test_s3_trusts_a_private_authority(start_recorder, monkeypatch, variable, scheme):
    server = start_recorder(use_tls=True)
    monkeypatch.setenv("AWS_ENDPOINT_URL", scheme + server.address)
    monkeypatch.setenv(variable, server.certificate_path)
    assert get_size() == 1


def test_https_trusts_a_private_authority(start_recorder, monkeypatch):
    server = start_recorder(use_tls=True)
    monkeypatch.setenv("SSL_CERT_FILE", server.certificate_path)
    assert get_size(f"https://{server.address}/a") == 1


def test_untrusted_certificate_is_rejected(start_recorder, monkeypatch):
    server = start_recorder(use_tls=True)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://{server.address}")
    for url in ("s3://bucket/a", f"https://{server.address}/a"):
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            get_size(url)


def test_only_the_anonymous_user_is_accepted_in_a_gcs_url():
    url = "gs://anonymous@bucket/a"
    assert check_url(url) == redact_credentials(url) == url
    for url in ("gs://token@bucket/a", "gs://anonymous@token@bucket/a"):
        assert redact_credentials(url) == "gs://...@bucket/a"
        with pytest.raises(mrfast.UsageError, match="must not contain a password"):
            check_url(url)


def test_missing_botocore_error_names_the_package(s3, monkeypatch):
    monkeypatch.delitem(sys.modules, "mrfast.storage.remote.s3", raising=False)
    for name in ("botocore", "botocore.exceptions"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(mrfast.UsageError, match=r"s3:// needs the package botocore; run pip"):
        mrfast.run(mrfast.Job(), "s3://bucket/a")


def test_s3_follows_a_redirect_to_the_region_of_the_bucket(start_recorder, monkeypatch):
    server = start_recorder()
    server.bucket_region = "eu-west-1"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.address}")
    assert [get_size(), get_size()] == [1, 1]
    assert [region for _, _, region in server.requests] == ["us-east-1", "eu-west-1", "eu-west-1"]


def test_error_does_not_show_a_token_with_a_line_break(s3, http, monkeypatch):
    """The libraries quote an invalid header's value, with escape sequences."""
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2\n")
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"Authorization": "hunter2\n"}})
    for url in ("s3://bucket/a", f"{http.get_root_url()}/a"):
        with pytest.raises(mrfast.UsageError, match="header value") as raised:
            mrfast.run(mrfast.Job(), url)
        assert "hunter2" not in str(raised.value)
