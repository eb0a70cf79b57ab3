"""Use a fake through Modal's own SDK, and print what was seen."""

import json
import os
import sys

import modal
from modal_proto import api_pb2

assert modal.config.config["server_url"].startswith("http://127.0.0.1:")
given = json.load(sys.stdin)


def failure(credentials, action):
    client = modal.Client.from_credentials(credentials["MODAL_TOKEN_ID"], credentials["MODAL_TOKEN_SECRET"])
    try:
        action(client)
    except modal.Error as error:
        return type(error).__name__
    return None


@modal._utils.async_utils.synchronizer.create_blocking
async def without_a_public_call(image_id):
    stub = (await modal.client._Client.from_env()).stub
    token = await stub.TokenInfoGet(api_pb2.TokenInfoGetRequest())
    await stub.ImageDelete(api_pb2.ImageDeleteRequest(image_id=image_id))
    return [token.workspace_name, token.expires_at.seconds]


app = modal.App.lookup("hermes-agent")
sandboxes = list(modal.Sandbox.list(app_id=app.app_id))
for sandbox in sandboxes:
    sandbox.terminate()
seen = {
    "version": modal.__version__,
    "sandboxes": sorted(sandbox.object_id for sandbox in sandboxes),
    "environments": [environment.name for environment in modal.environments.list_environments()],
    "token": without_a_public_call(given["snapshot"]),
    "invalid": failure(given["invalid"], lambda client: client.hello()),
    "expired": failure(given["expired"], lambda client: client.hello()),
    "under_scoped": failure(
        given["under_scoped"],
        lambda client: modal.App.lookup("hermes-agent", client=client, create_if_missing=True),
    ),
    "no_app": failure(os.environ, lambda client: modal.App.lookup("other", client=client)),
}
print(json.dumps(seen))
