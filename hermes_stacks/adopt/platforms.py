"""The platforms that a home turns on, and who may use them, in a stack's words."""

from collections.abc import Mapping
from typing import Any

from hermes_stacks.adopt.draft import Draft, Unset
from hermes_stacks.adopt.home import Home
from hermes_stacks.spec.gateway import NEEDS, Gateway, Listener, Platform, hermes_name
from hermes_stacks.spec.validation import section_in
from hermes_stacks.trees import MISSING, KeyPath, Tree, lookup

_ALLOW_ALL: list[KeyPath] = [("allow_all_users",), ("gateway", "allow_all_users")]
_OWN_PORTS = {"webhook": 8644}  # Hermes's default, at which others already call it


def is_true(value: object) -> bool:
    return str(value).lower() in ("true", "1", "yes")


def _places(name: str) -> list[KeyPath]:
    return [(*above, hermes_name(name)) for above in (("platforms",), ("gateway", "platforms"), ())]


def turned_on(home: Home, variables: Mapping[str, str]) -> list[str]:
    def is_on(name: str) -> bool:
        stated = [lookup(home.config, (*place, "enabled")) for place in _places(name)]
        switches = (variables.get(each, "").lower() for each in NEEDS[name].turned_on_by)
        return False not in stated and (
            True in stated or any(each not in ("", "false", "0") for each in switches)
        )

    return list(filter(is_on, NEEDS))


class _Platform:
    def __init__(self, draft: Draft, name: str) -> None:
        self.draft, self.name, self.needs = draft, name, NEEDS[name]
        self.prefix = self.needs.prefix or name.upper()

    def _take(self, variable: str, *keys: str) -> Any:
        """Returns a setting from .env, or else from the platform's config.yaml section, and marks it used."""
        draft = self.draft
        draft.used_variables.add(variable)
        values = [draft.variables.get(variable)]
        for path in (
            (*place, *below, key)
            for place in _places(self.name)
            for below in ((), ("extra",))
            for key in keys
        ):
            if (value := lookup(draft.home.config, path)) is not MISSING:
                draft.used.add(path)
                values.append(draft.expanded(value))
        return next(filter(None, values), "")

    def _audience(self) -> Tree:
        """Returns the platform's `allowed_users` or `public` setting, or {} if it admits nobody."""
        draft, users = self.draft, list[str]()
        own = self._take(f"{self.prefix}_ALLOWED_USERS", "allow_from")
        for value in (own, self._take("GATEWAY_ALLOWED_USERS")):
            listed = value if isinstance(value, list) else str(value).split(",")
            users += [str(each).strip() for each in listed]
        # A platform may apply its own list as well, so that stays unless it admits everyone.
        lists = (path for path in draft.used if path[-1] == "allow_from")
        draft.used -= {path for path in lists if "*" not in str(lookup(draft.home.config, path))}
        is_open = is_true(self._take(f"{self.prefix}_ALLOW_ALL_USERS")) or "*" in users
        for_all = [self._take("GATEWAY_ALLOW_ALL_USERS")]
        if draft.context().hermes.has("allow_all_in_config"):
            draft.used |= {*_ALLOW_ALL}
            for_all += [lookup(draft.home.config, path) for path in _ALLOW_ALL]
        is_open |= any(map(is_true, for_all)) and not any(users)
        users = [user for user in dict.fromkeys(users) if user not in ("", "*")]
        if users := users or draft.home.paired_users(self.name):
            if is_open:
                draft.note(
                    "changed", self.name, "It admitted everyone, and now admits `allowed_users` alone."
                )
            return {"allowed_users": users}
        if is_open:
            text = "ANYONE can talk to the agent, as before. Replace `public` with `allowed_users`."
            draft.note("attention", self.name, text)
        return {"public": True} if is_open else {}

    def _home_channel(self) -> Tree:
        variable = self.prefix + self.needs.home if self.needs.home.startswith("_") else self.needs.home
        channel = self._take(variable, "home_channel")
        channel = channel.get("chat_id") if isinstance(channel, dict) else channel
        return {"home_channel": str(channel)} if channel else {}

    def _listener(self) -> Tree:
        host = self._take(f"{self.needs.listens}_HOST", "host")
        if host not in ("127.0.0.1", "localhost") and (host or self.name != "api"):
            text = "It now listens on loopback alone. To reach it from outside, give it a `domain`."
            self.draft.note("changed", self.name, text)
        port = self._take(f"{self.needs.listens}_PORT", "port") or _OWN_PORTS.get(self.name)
        return {"port": int(port) if str(port).isdecimal() else port} if port else {}

    def carry(self) -> None:
        draft, secrets = self.draft, self.needs.secrets.split()
        kind = section_in(Gateway.model_fields[self.name].annotation) or Platform
        self._take(self.needs.enable, "enabled")
        if secrets and (credential := self._take(secrets[0], "token", "key", "secret")):
            draft.variables[secrets[0]] = str(credential)
        entry = self._listener() if issubclass(kind, Listener) else {}
        if issubclass(kind, Platform):
            if not (audience := self._audience()):
                text = f"It lists no users. To use it, add `gateway.{self.name}` and set its secrets."
                return draft.note("left out", self.name, text)
            entry |= audience | self._home_channel()
        draft.offer(self.name, {"gateway": {self.name: entry}} | _account(draft), *secrets)
        return None


def _account(draft: Draft) -> Tree:
    return {} if draft.context().stack.dedicated else {"account": {"mode": "dedicated"}}


def carry_gateway(draft: Draft) -> None:
    for name in turned_on(draft.home, draft.variables):
        try:
            _Platform(draft, name).carry()
        except Unset as reason:
            draft.note("left out", name, str(reason))
    if draft.home.jobs != []:  # only a gateway runs them
        draft.offer("cron/jobs.json", {"gateway": {}} | _account(draft))
    if "gateway" in draft.values and draft.home.gateway.get("stop") == "":
        draft.note("attention", "gateway", "The old one is not running. The stack starts one, as a service.")
