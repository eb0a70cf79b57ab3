# For hermes_builder. Needs PROGRAM, SIF, MODE and SOURCE, and REFERENCE or an upload, which may be a DEFINITION.
# Leaves the image at $SIF.new.
PROGRAM=$(command -v "$PROGRAM")
PATH=$(dirname "$PROGRAM"):$PATH
folder=$(dirname "$SIF")
built=$WORK/build/sandbox.sif
mkdir -p "$folder"
chmod "00$MODE" "$folder" # the zeros clear an inherited setgid bit
rm -f "$folder"/*.sif.new "$SIF.new" # of runs that were cut short

# A dedicated account's build leaves no layers that another stack's build would trust.
export APPTAINER_TMPDIR=$WORK/build APPTAINER_CACHEDIR=$folder/layers
[ -z "$BUILDER" ] || export APPTAINER_CACHEDIR=$WORK/build/layers APPTAINER_CONFIGDIR=$WORK/build/config

pull() {
    local field='import json, os, sys; print(json.loads(os.environ["REGISTRY_LOGIN"])[sys.argv[1]])'
    if [ -n "$REGISTRY_LOGIN" ]; then
        APPTAINER_DOCKER_USERNAME=$(python3 -I -c "$field" Username)
        APPTAINER_DOCKER_PASSWORD=$(python3 -I -c "$field" Secret)
        export APPTAINER_DOCKER_USERNAME APPTAINER_DOCKER_PASSWORD
    fi
    builder "$PROGRAM" --quiet build "$built" "docker://$1"
}

if [ -n "$REFERENCE" ]; then
    source=''
    read_login
    pull_with_login "$REFERENCE" pull
elif [ -n "$DEFINITION" ]; then
    source=$WORK/upload
elif builder "$PROGRAM" sif header "$WORK/upload" > /dev/null 2>&1; then
    source='' built=$WORK/upload
elif builder tar --list --file="$WORK/upload" manifest.json > /dev/null 2>&1; then
    source=docker-archive:$WORK/upload
else
    source=oci-archive:$WORK/upload
fi
[ -z "$source" ] || builder "$PROGRAM" --quiet build "$built" "$source" > /dev/null

builder "$PROGRAM" --silent exec ${BUILDER:+--userns} --containall --no-home --pwd / "$built" bash -c true ||
    die "The new image cannot run bash, which Hermes needs. The one before it, if any, is still in place."
end_builder_processes

builder cat "$built" > "$SIF.new"
