"""Daytona. Hermes names a sandbox `hermes-<task>` and records nothing about it at home."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

import httpx
from pydantic import AwareDatetime, RootModel

from hermes_stacks.clouds.base import CloudClient
from hermes_stacks.clouds.errors import RefusedError, ThrottledError
from hermes_stacks.clouds.interface import Access, Evidence, Leftover, Removal, Throwaway
from hermes_stacks.clouds.ownership import by_scope
from hermes_stacks.clouds.rest import Answer, RestApi
from hermes_stacks.clouds.retries import Options, eventually
from hermes_stacks.clouds.settings import endpoint, required

_NEEDED_PERMISSIONS = ("write:sandboxes", "delete:sandboxes")


class _Key(Answer):
    permissions: list[str]
    user_id: str
    organization_id: str | None = None
    expires_at: AwareDatetime | None = None


class _Region(Answer):
    id: str
    name: str


class _Build(Answer):
    dockerfile_content: str | None = None


class Sandbox(Answer):
    id: str
    name: str
    organization_id: str
    labels: dict[str, str]
    state: str | None = None
    created_at: AwareDatetime | None = None
    cpu: float | None = None
    memory: float | None = None
    """In GiB, as `disk` is."""
    disk: float | None = None
    target: str | None = None
    build_info: _Build | None = None

    @property
    def image(self) -> str | None:
        """The sandbox's image, from the one-line Dockerfile that Hermes has Daytona build, or None."""
        words = ((self.build_info and self.build_info.dockerfile_content) or "").split()
        return words[1] if len(words) == 2 and words[0] == "FROM" else None

    @property
    def is_hermes(self) -> bool:
        return "hermes_task_id" in self.labels

    @property
    def is_billed(self) -> bool:
        return self.state not in {"destroying", "destroyed"}


class _Page(Answer):
    items: list[Sandbox]
    next_cursor: str | None = None


class DaytonaClient(CloudClient):
    backend = "daytona"
    endpoint_variable = "DAYTONA_API_URL"
    scope_kind = "Daytona organization"
    has_one_sandbox = True

    def __init__(self, credentials: Mapping[str, str], options: Options) -> None:
        super().__init__(credentials, options)
        url = endpoint(credentials, self.endpoint_variable, "https://app.daytona.io/api")
        self._api = RestApi("Daytona", url, required(credentials, "DAYTONA_API_KEY"), options)
        self._region = credentials.get("DAYTONA_TARGET", "").strip()

    def validate(self) -> Access:
        key = self._api.parse(self._request("GET", "/api-keys/current"), _Key)
        if missing := [name for name in _NEEDED_PERMISSIONS if name not in key.permissions]:
            raise RefusedError(f"DAYTONA_API_KEY lacks {' and '.join(missing)}; set a key that has both.")
        self.region_id()
        # Older servers name the organization only on its sandboxes.
        organization = key.organization_id or next((box.organization_id for box in self._sandboxes()), None)
        untold = {"scope": "Daytona does not name this key's organization until it has a sandbox"}
        return Access(
            f"Daytona organization {organization}" if organization else f"Daytona user {key.user_id}",
            scope=organization,
            expires_at=key.expires_at,
            unchecked={} if organization else untold,
        )

    def leftovers(self, evidence: Evidence) -> list[Leftover]:
        return [
            Leftover(
                self.backend,
                "sandbox",
                box.id,
                f"{box.name}, {box.state or 'state unknown'}",
                *by_scope(evidence, box.created_at, "organization"),
            )
            for box in self._sandboxes()
            if box.is_hermes and box.is_billed
        ]

    def region_id(self) -> str | None:
        """Returns the id of the region that was asked for, or None. Raises RefusedError if it is unknown."""
        if not self._region:
            return None
        regions = self._api.parse(self._request("GET", "/regions"), RootModel[list[_Region]]).root
        for region in regions:
            if self._region in {region.id, region.name}:
                return region.id
        names = ", ".join(sorted(region.name for region in regions)) or "none"
        raise RefusedError(
            f"Daytona has no such region for this key; set `daytona.region` to one of: {names}."
        )

    def _live_sandbox_ids(self) -> frozenset[str]:
        return frozenset(box.id for box in self._sandboxes() if box.is_billed)

    def _end_throwaway(self, throwaway: Throwaway, sandbox_id: str | None) -> Removal:
        box = self.sandbox_of_task(throwaway.task_id)
        if box is None:
            return Removal.ALREADY_GONE
        return self._remove_and_confirm(box.id, lambda: self.sandbox_of_task(throwaway.task_id) is None)

    def sandbox_of_task(self, task_id: str) -> Sandbox | None:
        # By name, because the list lags behind.
        response = self._request("GET", f"/sandbox/hermes-{task_id}")
        if response.status_code == httpx.codes.NOT_FOUND:
            return None
        box = self._api.parse(response, Sandbox)
        return box if box.is_billed else None

    def _sandboxes(self) -> Iterator[Sandbox]:
        def fetch(cursor: str | None) -> tuple[list[Sandbox], str | None]:
            page = self._api.parse(self._request("GET", "/sandbox", limit=100, cursor=cursor), _Page)
            return page.items, page.next_cursor or None

        return self._api.pages(fetch)

    def _remove(self, kind: str, id_: str) -> None:
        path = f"/sandbox/{quote(id_, safe='')}"

        def is_accepted() -> bool:
            response = self._request("DELETE", path)
            if response.status_code == httpx.codes.CONFLICT:
                # Deleting is a change of state too, so a repeated delete lands here.
                current = self._request("GET", path)
                return current.status_code == httpx.codes.NOT_FOUND or (
                    not self._api.parse(current, Sandbox).is_billed
                )
            if response.is_success or response.status_code == httpx.codes.NOT_FOUND:
                return True
            raise self._api.unexpected(response)

        if not eventually(is_accepted, self._options):
            raise ThrottledError(f"Daytona is busy changing sandbox {id_}; try again in a minute.")

    def _request(self, method: str, path: str, **query: str | int | None) -> httpx.Response:
        response = self._api.request(method, path, query)
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise RefusedError("Daytona refused DAYTONA_API_KEY as wrong, expired or revoked; set a new key.")
        if response.status_code == httpx.codes.FORBIDDEN:
            raise RefusedError(
                "Daytona denied DAYTONA_API_KEY access; "
                f"set a key with {' and '.join(_NEEDED_PERMISSIONS)} in an active organization."
            )
        return response
