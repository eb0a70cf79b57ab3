"""A real S3-compatible server: SeaweedFS."""

import os
import shlex
import subprocess
import tempfile
from contextlib import contextmanager

import httpx
import psutil

KEY_ID, SECRET_KEY = "test-key-id", "SeCrEt-of-the-bucket"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
_IS_FOLDER = 1 << 31  # in a mode of Go's
_SIGNED_PUT = shlex.split(
    f"curl -fsS -X PUT -d '' --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 --user {KEY_ID}:{SECRET_KEY}"
    " --retry 60 --retry-delay 1 --retry-all-errors"
)


class Buckets:
    """All files of a server that `s3_server` started, through its filer. No file may change, as in restic."""

    def __init__(self, address, port):
        self.place, self._filer = f"{address}:{port}", f"http://{address}:{port + 3}"

    def _ask(self, method, path, **options):
        return httpx.request(method, self._filer + path, trust_env=False, timeout=60, **options)

    def _files(self, folder="/buckets"):
        listing = self._ask("GET", f"{folder}/?limit=10000", headers={"Accept": "application/json"})
        if listing.status_code == 404:  # the server deletes an empty folder in its own time
            return
        for entry in listing.json()["Entries"] or ():
            yield from self._files(entry["FullPath"]) if entry["Mode"] & _IS_FOLDER else [entry["FullPath"]]

    def snapshot(self):
        saved = {path: self._ask("GET", path).raise_for_status().content for path in self._files()}

        def restore():
            present = set(self._files())
            for path in present - saved.keys():
                self._ask("DELETE", path).raise_for_status()
            for path in saved.keys() - present:
                self._ask("PUT", path, content=saved[path]).raise_for_status()

        return restore


@contextmanager
def s3_server(folder, address, port, bucket):
    """It also takes the next few ports, and those 10000 above them."""
    options = [f"-ip={address}", f"-ip.bind={address}", "-s3", "-master.volumeSizeLimitMB=16"]
    options += [f"-{name}.port={port + n}" for n, name in enumerate(("s3", "master", "volume", "filer"))]
    for attempts_left in (2, 1, 0):
        command = ["weed", "server", f"-dir={tempfile.mkdtemp(dir=folder)}", "-volume.max=100", *options]
        with psutil.Popen(command, env=os.environ | KEYS, stderr=subprocess.DEVNULL) as server:
            try:
                for path in (bucket, f"{bucket}/ready"):
                    subprocess.run([*_SIGNED_PUT, f"http://{address}:{port}/{path}"], check=True)
                # After a race at its start, SeaweedFS 4.18 works but spins, and takes a core from the tests.
                if not attempts_left or server.cpu_percent(interval=2) < 15:
                    yield f"{address}:{port}"
                    return
            finally:
                server.kill()
