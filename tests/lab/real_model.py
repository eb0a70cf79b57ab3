"""A small chat model, and llama.cpp's server from conda-forge to run it."""

import hashlib
import shutil
import sys
import tempfile
from pathlib import Path

from tests.lab.cache import cached
from tests.lab.shell import FILES, LabError, run

PREFIX, MODELS = "/opt/llama", "/opt/models"
SERVER, WEIGHTS = f"{PREFIX}/bin/llama-server", f"{MODELS}/model.gguf"
# On x86-64 every build for the processor has MKL.
OPTIONS = (
    f"--relocate-prefix={PREFIX}",
    "--override-channels",
    "--channel=conda-forge",
    "llama.cpp=9222=cpu*",
)
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHA256 = "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"
TOOLS = ("gguf==0.19.0", "huggingface-hub==2.8.0", "numpy==2.4.6")
_DOWNLOAD = """
import sys, huggingface_hub
wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=wanted)
"""
_CONVERTER = FILES / "to_gguf.py"


def lent_model_server() -> dict[str, Path]:
    return {PREFIX: cached("llama-server", OPTIONS, _install, option="--all-releases") / "prefix"}


def lent_model() -> dict[str, Path]:
    recipe = (MODEL, SHA256, TOOLS, _CONVERTER.read_text())
    return {MODELS: cached("real-model", recipe, _convert, option="--all-releases")}


def _install(target: Path) -> None:
    downloads, prefix = target / "downloads", target / "prefix"
    run("micromamba", "create", "--yes", "--quiet", "--root-prefix", downloads, "--prefix", prefix, *OPTIONS)
    shutil.rmtree(downloads, ignore_errors=True)
    run("chmod", "-R", "a+rX", prefix)


def _convert(target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        uv, python, source = (
            (sys.executable, "-m", "uv"),
            f"{scratch}/venv/bin/python",
            Path(scratch, "model"),
        )
        run(*uv, "venv", "--quiet", "--python", sys.executable, f"{scratch}/venv")
        run(*uv, "pip", "install", "--quiet", "--python", python, *TOOLS)
        run(python, "-c", _DOWNLOAD, MODEL, source)
        if hashlib.sha256((source / "model.safetensors").read_bytes()).hexdigest() != SHA256:
            raise LabError(f"the weights of {MODEL} are not those that were pinned")
        run(python, "-I", _CONVERTER, source, target / Path(WEIGHTS).name)
