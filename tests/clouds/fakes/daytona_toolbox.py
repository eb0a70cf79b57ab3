"""The inside of a fake Daytona sandbox: a temporary home and a clean environment, with no isolation."""

import base64
import json
import re
import subprocess
from email import message_from_bytes, policy
from pathlib import Path
from tempfile import TemporaryDirectory

from .rest import Reply

_ENCODED_SCRIPT = re.compile(r"(?<=echo ')[A-Za-z0-9+/=]+(?=' \| base64 -d \| sh)")
_HERMES_SCRATCH = re.compile(r"(?<![\w/.-])/tmp/(?=hermes-snap-|hermes-cwd-|\.hermes_sync\.)")
_BOUNDARY = "fake-daytona-boundary-7f3a9c"


class Toolbox:
    def __enter__(self):
        self._directory = TemporaryDirectory(prefix="fake-daytona-")
        return self

    def __exit__(self, *_):
        self._directory.cleanup()

    def answer(self, sandbox_id, action, call):
        home = Path(self._directory.name, sandbox_id).resolve()
        home.mkdir(exist_ok=True)
        tools = {"process/execute": _execute, "files/bulk-upload": _upload, "files/bulk-download": _download}
        return tools[action](home, call) if action in tools else None


def _execute(home, call):
    request = json.loads(call.body)

    def relocate(encoded):
        script = _keep_scratch_in(home, base64.b64decode(encoded[0]).decode())
        script = script.replace("cd -- /root", f"cd -- {home}")  # the home of a real image's user
        return base64.b64encode(script.encode()).decode()

    command = _ENCODED_SCRIPT.sub(relocate, request["command"])
    finished = subprocess.run(
        ["timeout", str(request.get("timeout") or 60), "sh", "-c", command],
        cwd=request.get("cwd") or home,
        env={"HOME": str(home), "PATH": "/usr/bin:/bin", "DAYTONA_SANDBOX_ID": home.name},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    return Reply({"exitCode": finished.returncode, "result": finished.stdout.decode(errors="replace")})


def _upload(home, call):
    header = f"Content-Type: {call.headers['content-type']}\r\n\r\n".encode()
    parts = message_from_bytes(header + call.body, policy=policy.HTTP).iter_parts()
    form = {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True) for part in parts
    }
    for index in range(len(form) // 2):
        path = _inside(home, form[f"files[{index}].path"].decode())
        if path is None:
            return Reply({"message": "The fake writes only below the sandbox's home"}, 400)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(form[f"files[{index}].file"])
    return Reply({})


def _download(home, call):
    body = b""
    for name in json.loads(call.body)["paths"]:
        path = _inside(home, name)
        kind, content = ("file", path.read_bytes()) if path and path.is_file() else ("error", b"not found")
        head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="{kind}"; filename="{name}"\r\n\r\n'
        body += head.encode() + content + b"\r\n"
    content_type = f"multipart/form-data; boundary={_BOUNDARY}"
    return Reply(body + f"--{_BOUNDARY}--\r\n".encode(), headers={"Content-Type": content_type})


def _keep_scratch_in(home, text):
    """Hermes leaves session files in the sandbox's /tmp, which here would be the test machine's."""
    return _HERMES_SCRATCH.sub(f"{home}/", text)


def _inside(home, name):
    path = (home / _keep_scratch_in(home, name)).resolve()
    return path if path.is_relative_to(home) else None
