# What Hermes needs of an image: bash, coreutils, tar, python3, and an entrypoint that runs its arguments.
# The packages add what a coding agent needs.
# Leave the user as root: on Modal and Daytona, commands start in /root.
FROM python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        build-essential ca-certificates curl git jq less nodejs npm openssh-client procps ripgrep unzip \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /workspace
CMD ["bash"]
