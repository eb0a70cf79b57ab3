# For `agent.screen`: TigerVNC and Xfce, which Hermes starts, and cua-driver, through which it uses them.
FROM python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates chromium curl git openssh-client procps ripgrep \
        tigervnc-standalone-server xfce4-panel xfce4-settings xfce4-terminal xfdesktop4 xfwm4 \
        dbus-x11 fonts-dejavu-core libxi6 libxtst6 x11-utils x11-xkb-utils x11-xserver-utils xauth \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir cua-driver==0.21.0
# Chromium cannot build its own sandbox inside a container.
RUN echo 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"' > /etc/chromium.d/container
WORKDIR /workspace
CMD ["bash"]
