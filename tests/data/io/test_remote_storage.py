"""Downloads from a web server and through a proxy, and folders on a real S3-compatible server."""

import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from uuid import uuid4

import fsspec
import httpx
import pytest

from labelweave import UserError, read_dataset
from labelweave.data.io import files
from labelweave.flows import predict, train
from labelweave.flows.batch import inbox
from labelweave.tasks.redaction import redact
from tests.databases import free_port
from tests.flows.tables import DIRECT, rule_table
from tests.servers import Process, eventually

CSV = rule_table(20).to_csv(index=False).encode()


@contextmanager
def web_server(stalls=False):
    """Its address, and the targets of its requests. It answers each with `CSV`, as a proxy might."""
    asked, done = [], Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(CSV) + stalls))
            self.end_headers()
            self.wfile.write(CSV)
            if stalls:
                done.wait()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            done.set()
            server.shutdown()


def test_a_download_goes_through_the_proxy_unless_its_host_is_exempt(monkeypatch):
    with web_server() as (site, asked_site), web_server() as (proxy, asked_proxy):
        monkeypatch.setenv("http_proxy", proxy)
        for exempt in ("localhost", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exempt)
            assert len(read_dataset(f"{site}/a.csv", "tags")) == 20
    assert (asked_proxy, asked_site) == ([f"{site}/a.csv"], ["/a.csv"])


def test_only_a_download_that_stands_still_is_given_up(monkeypatch):
    monkeypatch.setattr(files, "STALLED_SECONDS", 0.1)
    with web_server(stalls=True) as (site, _):
        with pytest.raises(UserError, match=r"Cannot download .*Timeout"):
            read_dataset(f"{site}/a.csv", "tags")
        assert files.filesystem(site)[0]._session.timeout.total is None


@pytest.mark.parametrize("scheme", ["abfs", "abfss", "wasbs", "az"])
def test_an_azure_container_is_no_secret(scheme):
    url = f"{scheme}://box@account.dfs.core.windows.net/a.csv"
    assert files.display_name(f"{url}?sig=secret") == redact(url) == url
    assert redact(f"{scheme}://box:secret@account/a.csv") == f"{scheme}://***@account/a.csv"


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    folder = tmp_path_factory.mktemp("s3")
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=8",
        "-volume.max=50",
    ]
    command += ["-volume.preStopSeconds=0", *(f"-{name}={port}" for name, port in ports.items())]
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def answers():
        assert server.popen.poll() is None, server.output
        try:
            return httpx.get(endpoint, trust_env=False).status_code < 500
        except httpx.TransportError:
            return False

    with Process([shutil.which("weed"), *command[1:]], folder / "log", cwd=folder, env=keys) as server:
        eventually(answers)
        yield endpoint
        server.popen.kill()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    settings = {"key": "dummy", "secret": "dummy", "endpoint_url": s3_endpoint}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    name = f"b{uuid4().hex[:8]}"
    fsspec.filesystem("s3").mkdir(name)
    return name


@pytest.mark.slow
def test_names_on_s3_are_not_patterns(bucket, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLING_SECONDS", 0)
    s3 = fsspec.filesystem("s3")
    names = ["a1.csv", "a[1].csv", "b*.csv"]
    for name in names:
        s3.pipe_file(f"{bucket}/in [2]/{name}", CSV)
    model = train(rule_table(60), labels="tags", method="br", **DIRECT)
    for expected in (names, []):
        result = predict(model, f"s3://{bucket}/in [2]", f"s3://{bucket}/out [2]", **DIRECT)
        assert (list(result["predicted"]), result["failed"]) == (expected, {})
    written = [path.rpartition("/")[2] for path in s3.find(f"{bucket}/out [2]")]
    assert written == [*(f"{name}.predictions.csv" for name in names), "scored.json"]


@pytest.mark.slow
@pytest.mark.parametrize("marker", ["/", "_$folder$"])
def test_folder_markers_on_s3_are_not_parquet_files(bucket, marker):
    s3, table = fsspec.filesystem("s3"), rule_table(20)
    for folder in ("lake", "lake/year=2023", "lake/year=2024", "lake/year=2025"):
        s3.call_s3("put_object", Bucket=bucket, Key=folder + marker, Body=b"")
    s3.pipe_file(f"{bucket}/lake/year=2023/part.parquet", table[:5].to_parquet(index=False))
    s3.pipe_file(f"{bucket}/lake/year=2024/part.parquet", table[5:].to_parquet(index=False))
    data = read_dataset(f"s3://{bucket}/lake", "tags")
    assert data.ids.tolist() == table["id"].tolist()
    assert data.column("year").tolist() == [2023] * 5 + [2024] * 15
