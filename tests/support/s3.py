"""A real S3-compatible server: SeaweedFS."""

import os
import shlex
import subprocess
import tempfile
from contextlib import contextmanager

import psutil

KEY_ID, SECRET_KEY = "test-key-id", "SeCrEt-of-the-bucket"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
_SIGNED_PUT = shlex.split(
    f"curl -fsS -X PUT -d '' --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 --user {KEY_ID}:{SECRET_KEY}"
    " --retry 60 --retry-delay 1 --retry-all-errors"
)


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
