"""Modal. Every Hermes in an environment puts unnamed sandboxes into the same app."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from hermes_stacks.clouds.base import CloudClient
from hermes_stacks.clouds.errors import CloudError, RefusedError
from hermes_stacks.clouds.interface import Access, Evidence, Leftover
from hermes_stacks.clouds.modal_rpc import ENDPOINT_VARIABLE, DeniedError, ModalRpc
from hermes_stacks.clouds.ownership import Verdict, by_scope, recorded_ids
from hermes_stacks.clouds.retries import Options

_APP = "hermes-agent"
_SNAPSHOT_STORE = "modal_snapshots.json"
_SHARED_BY_DEFAULT = Verdict(False, "this may be the default environment, which any Hermes can use")


class ModalClient(CloudClient):
    backend = "modal"
    scope_kind = "Modal environment"
    endpoint_variable = ENDPOINT_VARIABLE
    evidence_files = (_SNAPSHOT_STORE,)
    blind_spot = "Hermes forgets a snapshot when it takes the next one, and Modal cannot list such images."

    def __init__(self, credentials: Mapping[str, str], options: Options) -> None:
        super().__init__(credentials, options)
        self._rpc = ModalRpc(credentials, options)
        self._environment_name = credentials.get("MODAL_ENVIRONMENT", "")

    def validate(self) -> Access:
        token = self._rpc.get("TokenInfoGet")
        environment = self._environment()
        self._app_id()  # Hermes's first call, less the creating: it fails if the token may not look.
        roles = self._rpc.messages
        role = environment.effective_role if environment else None
        if role in {roles.ENVIRONMENT_ROLE_VIEWER, roles.ENVIRONMENT_ROLE_NO_ACCESS}:
            raise RefusedError(
                "This Modal token may not make sandboxes; make it a contributor in the environment."
            )
        unchecked = {}
        if role != roles.ENVIRONMENT_ROLE_CONTRIBUTOR:
            unchecked["permissions"] = "Modal does not tell whether this token may make sandboxes"
        if environment is None:
            unchecked["scope"] = "Modal does not show this token its environment"
        name = environment.name if environment else self._environment_name
        return Access(
            f"Modal workspace {token.workspace_name}, environment {name or '(default)'}",
            scope=f"{token.workspace_id}/{name}" if name else None,
            expires_at=token.expires_at.ToDatetime(UTC) if token.expires_at.seconds else None,
            unchecked=unchecked,
        )

    def leftovers(self, evidence: Evidence) -> list[Leftover]:
        environment = self._environment()
        may_be_dedicated = environment is not None and not environment.default
        found = []
        for box in self._sandboxes():
            created = datetime.fromtimestamp(box.created_at, UTC)
            verdict = by_scope(evidence, created, "environment") if may_be_dedicated else _SHARED_BY_DEFAULT
            description = f"running since {created:%Y-%m-%d %H:%M} UTC"
            found.append(Leftover(self.backend, "sandbox", box.id, description, *verdict))
        for image_id in recorded_ids(evidence, _SNAPSHOT_STORE):
            if image_verdict := self._judge_recorded_image(image_id):
                found.append(Leftover(self.backend, "snapshot", image_id, "filesystem image", *image_verdict))
        return found

    def _judge_recorded_image(self, image_id: str) -> Verdict | None:
        try:
            exists = image_id.startswith("im-") and self._rpc.find("ImageFromId", image_id=image_id)
        except DeniedError:
            return Verdict(False, f"{_SNAPSHOT_STORE} names it, but this token may not see it")
        return Verdict(True, f"{_SNAPSHOT_STORE} names it") if exists else None

    def _environment(self) -> Any | None:
        try:
            environments = self._rpc.get("EnvironmentList").items
        except DeniedError:
            return None
        if not self._environment_name:
            return next((item for item in environments if item.default), None)
        for item in environments:
            if item.name == self._environment_name:
                return item
        names = ", ".join(sorted(item.name for item in environments)) or "none"
        raise RefusedError(
            f"Modal has no such environment; create it, or set `modal.environment` to one of: {names}."
        )

    def _app_id(self) -> str | None:
        """Returns the id of Hermes's app, or None before its first sandbox.

        Without a creation type, this call only looks.
        """
        app = self._rpc.find("AppGetOrCreate", app_name=_APP, environment_name=self._environment_name)
        return app.app_id if app else None

    def _sandboxes(self) -> Iterator[Any]:
        app_id = self._app_id()
        if not app_id:
            return
        query = {"app_id": app_id, "environment_name": self._environment_name}
        before = None
        while page := self._rpc.get("SandboxList", before_timestamp=before, **query).sandboxes:
            if before is not None and page[-1].created_at >= before:
                raise CloudError("Modal repeats a page, so its list is incomplete; try again later.")
            yield from page
            before = page[-1].created_at

    def _live_sandbox_ids(self) -> frozenset[str]:
        return frozenset(box.id for box in self._sandboxes())

    def _remove(self, kind: str, id_: str) -> None:
        if kind == "sandbox":
            self._rpc.find("SandboxTerminate", sandbox_id=id_)
        else:
            self._rpc.find("ImageDelete", image_id=id_)
