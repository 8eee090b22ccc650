"""SeaweedFS as an S3 server on a host. Tests look inside through its plain HTTP side."""

import json
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from tests.cluster.hosts import DISK, wait_for

BUCKET = "bucket"
_KEY, _SECRET = "test-key", "test-secret"


class Store:
    def __init__(self, host, weed):
        self._host = host
        user = {"name": "test", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}]}
        user["actions"] = ["Admin", "Read", "List", "Write"]
        (host.disk / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = {
            "dir": f"{DISK}/tmp",
            "ip": host.address,
            "s3.config": f"{DISK}/s3.json",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 40,
        }
        # Its sockets have fixed names in /tmp, so two stores need one each.
        (host.disk / "weed").touch()
        host.must("mount", "--bind", weed, f"{DISK}/weed")
        host.must("mount", "-t", "tmpfs", "private", "/tmp")
        flags = (f"-{key}={value}" for key, value in options.items())
        host.serve("weed", f"{DISK}/weed", "server", "-s3", *flags)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host.address}:8333",
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_REGION": "us-east-1",
        }

    def wait(self):
        def takes_a_file():
            with suppress(OSError):
                self.write("ready", b"x" * 4096)
                return self._ask("GET", "healthz", port=8333) is not None

        wait_for(takes_a_file, 120, 0.5)

    def _ask(self, method, path, content=None, port=8888):
        address = f"http://{self._host.address}:{port}/{path}"
        request = Request(address, content, {"Accept": "application/json"}, method=method)
        if content is not None:
            request.add_header("Content-Type", "application/octet-stream")

        def answer():
            try:
                with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
                    return response.read()
            except HTTPError as error:
                if error.code != 404:
                    raise

        return self._host.call(answer)

    def read(self, name):
        return self._ask("GET", f"buckets/{BUCKET}/{name}")

    def write(self, name, content):
        self._ask("PUT", f"buckets/{BUCKET}/{name}", content)

    def names(self, folder):
        listing = json.loads(self.read(f"{folder}/?limit=1000") or "{}")
        return sorted(item["FullPath"].rpartition("/")[2] for item in listing.get("Entries") or [])

    def upload(self, name, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.write(f"{name}/{path.relative_to(folder)}", path.read_bytes())
