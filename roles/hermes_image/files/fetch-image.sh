# For hermes_builder. Has ENGINE pull REFERENCE, or build CONTEXT, as NAME. With BUILDER, that is an engine of
# the builder's, which lasts for this one image and hands it to ACCOUNTS_ENGINE.
UNIT=hermes-stacks.builder

start_docker() {
    export DOCKER_HOST=unix://$XDG_RUNTIME_DIR/docker.sock
    BUILD_FLAGS+=" --network=host" # rootlesskit's, which has no way to the host's loopback
    # /run becomes a folder of links, and those to root's Docker would be followed.
    rootlesskit --net=slirp4netns --disable-host-loopback --copy-up=/etc --copy-up=/run --propagation=rslave \
        sh -c 'rm -f /run/docker /run/containerd /run/xtables.lock; exec dockerd --config-file "$0"' \
        "$WORK/daemon.json" < /dev/null &> "$HOME/daemon.log" &
    until docker version &> /dev/null; do
        kill -0 $! 2> /dev/null || die "$(tail -n 5 "$HOME/daemon.log")"$'\n'"The builder's Docker did not start."
        sleep 0.2
    done
}

engine() {
    if [ "$ENGINE" = podman ]; then
        podman --cgroup-manager=cgroupfs --events-backend=file "$@"
    else
        docker "$@"
    fi
}

pull() {
    if [ -n "$REGISTRY_LOGIN" ]; then
        export PATH=$WORK:$PATH DOCKER_CONFIG=$WORK REGISTRY_AUTH_FILE=$WORK/config.json
    fi
    engine pull --quiet "$1" < /dev/null
}

# A build's context comes on standard input. The build itself has no login, so its bases are pulled first.
make_image() {
    for image in $PULLS; do pull_with_login "$image" pull; done
    if [ -n "$CONTEXT" ]; then
        engine build $BUILD_FLAGS --tag "$NAME" -
    elif [ "$REFERENCE" != "$NAME" ]; then
        engine tag "$REFERENCE" "$NAME"
    fi
}

as_builder() {
    IFS= read -r login
    export HOME=$WORK/build TMPDIR=$WORK/build XDG_RUNTIME_DIR=/run/$UNIT PODMAN_IGNORE_CGROUPSV1_WARNING=1
    [ "$ENGINE" = podman ] || start_docker
    make_image >&2
    engine save "$NAME" | cat # Podman opens /dev/stdout, and the unit's is root's
}

context() {
    [ -z "$CONTEXT" ] || tar --create --directory="$CONTEXT" .
}

accounts_engine() {
    eval "setsid -w $ACCOUNTS_ENGINE \"\$@\""
}

# Engines ask this helper, which has the login only in its environment.
write_login_helper() {
    printf '%s\n' '#!/bin/sh' 'cat > /dev/null; printf "%s\n" "$REGISTRY_LOGIN"' > docker-credential-stack
    chmod 755 docker-credential-stack
    local helpers=''
    for image in $PULLS; do helpers+="${helpers:+, }\"${image%%/*}\": \"stack\""; done
    echo "{\"credsStore\": \"stack\", \"credHelpers\": {$helpers}}" > config.json
}

read_login
PULLS=$REFERENCE
if [ -n "$CONTEXT" ]; then
    # Only bases that spell their registry out: any other word may be a stage or a variable.
    from='^\s*FROM\s+(--\S+\s+)*([a-z0-9-]+[.:][a-z0-9.:-]+/[a-z0-9._:/@-]+)(\s.*)?$'
    PULLS=$([ -z "$login" ] || sed -nE "s#$from#\2#Ip" "$CONTEXT/Dockerfile" 2> /dev/null || true)
elif [ "$REFERENCE" != "$NAME" ] && accounts_engine tag "$REFERENCE" "$NAME" 2> /dev/null; then
    exit # The account pulled it before it was confined.
fi
write_login_helper

if [ -z "$BUILDER" ]; then
    context | make_image
    exit
fi

printf '%s\n' "$DAEMON_CONFIG" > daemon.json
{
    echo 'set -euo pipefail'
    declare -p UNIT WORK ENGINE NAME REFERENCE CONTEXT PULLS BUILD_FLAGS
    declare -f
    echo as_builder
} > as-builder.sh
# A unit, since all its processes end with it, even those of subordinate ids.
systemctl stop "$UNIT.service" 2> /dev/null || true
{ printf '%s\n' "$login" && context; } |
    systemd-run --quiet --wait --pipe --collect --unit="$UNIT.service" --uid="$BUILDER" \
        --property=RuntimeDirectory="$UNIT" --property=RuntimeDirectoryMode=0700 --property=TimeoutStopSec=10 \
        bash "$WORK/as-builder.sh" |
    accounts_engine load --quiet > /dev/null 2> load.log || {
    # Where the builder failed, it has said why.
    [[ ${PIPESTATUS[1]} != @(0|141) ]] || cat load.log >&2
    exit 1
}
