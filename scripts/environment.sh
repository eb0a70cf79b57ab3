# Sourced from the project's root: sets up the development environment, and puts it on PATH.
PATH=$PWD/.venv/bin:$PATH:$PWD/.tools/pulumi/bin:$PWD/.tools/linters/bin:$PWD/.tools/programs/bin:$PWD/.tools/vault/bin:$PWD/.tools/ntfy/bin
mkdir -p .tools
unset PYTHONDONTWRITEBYTECODE  # the tests start Python thousands of times

if ! cmp -s requirements/development.txt .venv/development.txt; then
    # The tests are bound by Python's speed, and a distribution's build is faster than pyenv's.
    python=python3
    ! /usr/bin/python3 -c 'import ensurepip, tomllib' 2>/dev/null || python=/usr/bin/python3
    [ -x .venv/bin/pip ] || $python -m venv .venv 2>/dev/null || ./hermes-stacks --version  # it installs venv
    pip install --quiet --disable-pip-version-check "$(grep '^uv==' requirements/development.txt)"
    uv pip install --quiet --python .venv --compile-bytecode --requirement requirements/development.txt
    uv pip install --quiet --python .venv --no-deps --no-build-isolation --editable .
    cp requirements/development.txt .venv/development.txt
fi

conda=$(command -v micromamba || true)

provide_engine() {
    command -v pulumi >/dev/null ||
        python -c 'import pathlib; from hermes_stacks.project.engine import own_engine; own_engine(pathlib.Path.cwd())'
}

# from_conda FOLDER PACKAGE...; without micromamba, nothing.
from_conda() {
    prefix=$PWD/.tools/$1
    shift
    [ -z "$conda" ] || "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
}

provide_linters() {
    command -v actionlint >/dev/null || from_conda linters actionlint
}

provide_programs() {
    provide_engine
    provide_linters
    if ! cmp -s requirements/provider-sdks.txt .tools/provider-sdks/installed.txt; then
        uv venv --quiet --clear --python '>=3.11,<3.14' .tools/provider-sdks
        uv pip install --quiet --python .tools/provider-sdks --compile-bytecode --requirement requirements/provider-sdks.txt
        cp requirements/provider-sdks.txt .tools/provider-sdks/installed.txt
    fi
    uv pip install --quiet --python .tools/provider-sdks --no-deps --compile-bytecode --target .tools/newer-sdks --requirement requirements/newer-sdks.txt
    # Not in .venv, where the engine would look for its plugin on every run.
    uv pip install --quiet --python .venv --no-deps --target .tools/pulumi-docker --requirement requirements/pulumi-docker.txt
    command -v weed >/dev/null && command -v curl >/dev/null || from_conda programs seaweedfs curl
    command -v vault >/dev/null || from_conda vault vault
    command -v ntfy >/dev/null || from_conda ntfy ntfy
}
