"""Fixtures for stacks that are only read."""

import pytest
import yaml

from hermes_stacks.project.loading import load_stack


def _write(path, content):
    if isinstance(content, dict):
        content = yaml.safe_dump({"config": {f"hermes:{key}": value for key, value in content.items()}})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def load(tmp_path):
    """From a stack's values, text or bytes to its context."""

    def load(content, name="acme"):
        return load_stack(name, _write(tmp_path / f"stacks/Pulumi.{name}.yaml", content), tmp_path).context

    return load


@pytest.fixture
def presets(tmp_path):
    def presets(**contents):
        for name, content in contents.items():
            _write(tmp_path / f"stacks/presets/{name}.yaml", content)

    return presets


def secrets(*names):
    return {name: {"secure": "v1:x"} for name in names}
