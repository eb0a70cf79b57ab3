"""Whom the host tells of a problem."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.variables import SecretRef


def _only_a_reference(value: Any) -> Any:
    if not isinstance(value, dict | SecretRef):  # not quoted, since such a URL has a token in it
        raise Invalid("must name a secret", "store the URL with `secret set`, and write {secret: NAME}")
    return value


_SecretUrl = Annotated[SecretRef, BeforeValidator(_only_a_reference)]


class Alerts(Section):
    notify: list[_SecretUrl] = []
    """Where alerts go, each as {secret: NAME}. The secret is one of Apprise's URLs, such as ntfys://TOPIC."""
    heartbeat: _SecretUrl | None = None
    """A URL, as {secret: NAME}, that the host fetches every minute while all is well."""

    @model_validator(mode="after")
    def _tells_somebody(self) -> Self:
        if not (self.notify or self.heartbeat):
            raise Invalid("tells nobody", "write {notify: [{secret: ALERT_URL}]}")
        return self

    @property
    def receivers(self) -> list[str]:
        return list(dict.fromkeys(each.secret for each in self.notify))
