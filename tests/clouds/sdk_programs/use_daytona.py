"""Use a fake through Daytona's own SDK, and print what was seen."""

import json
import os
import sys
from importlib.metadata import version

from daytona import CreateSandboxFromImageParams, Daytona, DaytonaConfig, DaytonaError
from daytona_api_client import ApiKeysApi, OrganizationsApi

url = os.environ["DAYTONA_API_URL"]
assert url.startswith("http://127.0.0.1:")
given = json.load(sys.stdin)


def failure(credentials, action):
    try:
        action(Daytona(DaytonaConfig(api_key=credentials["DAYTONA_API_KEY"], api_url=url, target="us")))
    except DaytonaError as error:
        return [type(error).__name__, error.status_code]
    return None


daytona = Daytona()
assert daytona._api_url == url, "a stray .env has moved the endpoint"
key = ApiKeysApi(daytona._api_client).get_current_api_key()
pages = range(1, int(daytona.list().total_pages) + 1)
sandboxes = [sandbox for page in pages for sandbox in daytona.list(page=page).items]
for sandbox in sandboxes:
    daytona.delete(sandbox)
seen = {
    "version": version("daytona"),
    "sandboxes": sorted(sandbox.id for sandbox in sandboxes),
    "key": [key.permissions, int(key.expires_at.timestamp())],
    "regions": [region.name for region in OrganizationsApi(daytona._api_client).list_available_regions()],
    "invalid": failure(given["invalid"], Daytona.list),
    "expired": failure(given["expired"], Daytona.list),
    "under_scoped": failure(
        given["under_scoped"], lambda d: d.create(CreateSandboxFromImageParams(image="x"))
    ),
    "no_sandbox": failure(os.environ, lambda d: d.get("hermes-default")),
}
print(json.dumps(seen))
