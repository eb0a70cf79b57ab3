"""Vercel Sandbox, through the `/v1/sandboxes` routes that Hermes's own SDK version uses."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote

import httpx

from hermes_stacks.clouds.base import CloudClient
from hermes_stacks.clouds.errors import RefusedError, SetupError
from hermes_stacks.clouds.interface import Access, Evidence, Leftover
from hermes_stacks.clouds.rest import RestApi
from hermes_stacks.clouds.retries import Options
from hermes_stacks.clouds.settings import endpoint, required
from hermes_stacks.clouds.vercel_objects import (
    SNAPSHOT_STORE,
    CurrentToken,
    Project,
    Sandbox,
    SandboxPage,
    Snapshot,
    SnapshotPage,
)
from hermes_stacks.clouds.vercel_objects import judge as judge_ownership

_JWT = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]*")
_PAGE_SIZE = 50
_NO_PROJECT = "Vercel has no such project in this team; correct VERCEL_PROJECT_ID or VERCEL_TEAM_ID."


class VercelClient(CloudClient):
    backend = "vercel_sandbox"
    scope_kind = "Vercel project"
    endpoint_variable = "HERMES_STACKS_VERCEL_API_URL"
    evidence_files = (SNAPSHOT_STORE,)

    def __init__(self, credentials: Mapping[str, str], options: Options) -> None:
        super().__init__(credentials, options)
        token = required(credentials, "VERCEL_TOKEN")
        if _JWT.fullmatch(token):
            raise SetupError("VERCEL_TOKEN is an OIDC token, which lasts only hours; set an access token.")
        self._project = required(credentials, "VERCEL_PROJECT_ID")
        self._team = required(credentials, "VERCEL_TEAM_ID")
        url = endpoint({}, self.endpoint_variable, "https://api.vercel.com")
        self._api = RestApi("Vercel", url, token, options)

    def validate(self) -> Access:
        self._api.parse(self._list("/v1/sandboxes", limit=1), SandboxPage)
        unchecked = {
            "permissions": "Vercel shows that the token may list sandboxes, not that it may make one"
        }
        # A narrowly scoped token may be denied either of these and still serve Hermes.
        project = expires_at = None
        with suppress(RefusedError):
            project = self._request("GET", f"/v9/projects/{quote(self._project, safe='')}")
        if project is None:
            unchecked["scope"] = "the token may not read its project's settings"
        elif project.status_code == httpx.codes.NOT_FOUND:
            raise RefusedError(_NO_PROJECT)
        token = self._api.request("GET", "/v5/user/tokens/current", {})
        if token.is_success:
            expires_at = self._api.parse(token, CurrentToken).token.expires_at
        else:
            unchecked["expiry"] = "Vercel does not tell this kind of token when it expires"
        scope = self._project if project is None else self._api.parse(project, Project).id
        return Access(f"Vercel project {scope}", scope, expires_at=expires_at, unchecked=unchecked)

    def leftovers(self, evidence: Evidence) -> list[Leftover]:
        sandboxes, snapshots = list(self._sandboxes()), list(self._snapshots())
        verdicts = judge_ownership(evidence, sandboxes, snapshots)
        # Oldest first: a purge that is cut short keeps the newer links that prove what remains.
        kept = sorted((snap for snap in snapshots if snap.is_billed), key=lambda snap: snap.created_at)
        return [
            *(
                Leftover(self.backend, "sandbox", box.id, box.status, *verdicts[box.id])
                for box in sandboxes
                if box.is_billed
            ),
            *(
                Leftover(self.backend, "snapshot", snap.id, snap.description, *verdicts[snap.id])
                for snap in kept
            ),
        ]

    def _live_sandbox_ids(self) -> frozenset[str]:
        return frozenset(box.id for box in self._sandboxes() if box.is_billed)

    def _sandboxes(self) -> Iterator[Sandbox]:
        def fetch(until: int | None) -> tuple[list[Sandbox], int | None]:
            page = self._api.parse(self._list("/v1/sandboxes", _PAGE_SIZE, until), SandboxPage)
            return page.sandboxes, page.pagination.next_until

        return self._api.pages(fetch)

    def _snapshots(self) -> Iterator[Snapshot]:
        def fetch(until: int | None) -> tuple[list[Snapshot], int | None]:
            page = self._api.parse(self._list("/v1/sandboxes/snapshots", _PAGE_SIZE, until), SnapshotPage)
            return page.snapshots, page.pagination.next_until

        return self._api.pages(fetch)

    def _remove(self, kind: str, id_: str) -> None:
        if kind == "sandbox":
            response = self._request("POST", f"/v1/sandboxes/{quote(id_, safe='')}/stop")
        else:
            response = self._request("DELETE", f"/v1/sandboxes/snapshots/{quote(id_, safe='')}")
        if response.is_success or response.status_code in {httpx.codes.NOT_FOUND, httpx.codes.GONE}:
            return
        # The status for something that has already ended is not documented, so look.
        everything = self._sandboxes() if kind == "sandbox" else self._snapshots()
        if any(thing.id == id_ and thing.is_billed for thing in everything):
            raise self._api.unexpected(response)

    def _list(self, path: str, limit: int, until: int | None = None) -> httpx.Response:
        response = self._request("GET", path, project=self._project, limit=limit, until=until)
        if response.status_code == httpx.codes.NOT_FOUND:
            raise RefusedError(_NO_PROJECT)
        return response

    def _request(self, method: str, path: str, **query: str | int | None) -> httpx.Response:
        response = self._api.request(method, path, {"teamId": self._team, **query})
        forbidden = response.status_code == httpx.codes.FORBIDDEN
        # Vercel answers a bad token with 403 as well, and tells the two apart by this flag.
        if response.status_code == httpx.codes.UNAUTHORIZED or (
            forbidden and "invalidToken" in response.text
        ):
            raise RefusedError("Vercel refused VERCEL_TOKEN as wrong, expired or revoked; set a new token.")
        if forbidden:
            raise RefusedError(
                "Vercel denied VERCEL_TOKEN access; "
                "set a token whose scope covers VERCEL_TEAM_ID and VERCEL_PROJECT_ID, or correct those."
            )
        return response
