"""config.yaml, .env and the policy files. No Ansible, so secrets never pass through it."""

from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.onhost import home
from hermes_stacks.resources.engine_link import show_progress
from hermes_stacks.resources.provider import Drift, Provider, new_revision, site_of
from hermes_stacks.trees import Tree


def _files(state: Tree) -> HomeFiles:
    keys = ("name", "home", "config", "env", "secret_env", "policy_files", "secrets")
    return HomeFiles(site_of(state), python=state["machine"]["python"], **{key: state[key] for key in keys})


class HomeProvider(Provider):
    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        show_progress(inputs["urn"], "Writing Hermes's files")
        _files(inputs).write(_files(before) if before else None)
        return {"revision": new_revision()}

    def observe(self, state: Tree) -> Drift:
        files = _files(state)
        found = files.read()
        return files.content_drift(found) | files.ownership_drift(found)

    def remove(self, state: Tree) -> None:
        site = site_of(state)
        site.call(home.remove, site.policy, site.owner)
