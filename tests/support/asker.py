"""Runs on a lab host: asks a gateway over and over, and prints when each turn began and ended, and how.

Usage: asker.py PORT KEY SECONDS_BETWEEN
"""

import json
import sys
import time
import urllib.request

port, key, pause = sys.argv[1:]
body = json.dumps({"model": "hermes", "messages": [{"role": "user", "content": "hello"}]}).encode()
headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/chat/completions", body, headers)
while True:
    began = time.time()
    try:
        with urllib.request.urlopen(request, timeout=120) as answer:
            answered = b"RESULT" in answer.read()
    except OSError:
        answered = False
    print(json.dumps([began, time.time(), answered]), flush=True)
    time.sleep(float(pause) if answered else 0.05)
