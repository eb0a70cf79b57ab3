"""A real S3-compatible server: SeaweedFS."""

import os
import shlex
import subprocess
from contextlib import contextmanager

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
    command = ["weed", "server", f"-dir={folder}", "-volume.max=100", *options]
    with subprocess.Popen(command, env=os.environ | KEYS, stderr=subprocess.DEVNULL) as server:
        try:
            for path in (bucket, f"{bucket}/ready"):
                subprocess.run([*_SIGNED_PUT, f"http://{address}:{port}/{path}"], check=True)
            yield f"{address}:{port}"
        finally:
            server.kill()
