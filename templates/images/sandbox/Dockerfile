# What Hermes needs of an image: bash, coreutils, python3, and an entrypoint that runs its arguments.
FROM python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git procps ripgrep \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /workspace
CMD ["bash"]
