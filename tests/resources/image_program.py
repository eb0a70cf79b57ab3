"""Declares one HermesStack under Pulumi's mocks, and prints what each kind of resource was given."""

import asyncio
import json
import sys

import pulumi

from hermes_stacks import HermesStack

given, seen = json.load(sys.stdin), {}
OUTPUTS = {
    "Image": {"repoDigest": given["digest"]},
    "Claim": {"machine": {"home": "/home/you", "architecture": "aarch64"}, "hermes_version": ""},
    "Credential": {"scopes": [], "exclusive_scopes": []},
}


class Mocks(pulumi.runtime.Mocks):
    def new_resource(self, args):
        kind = args.typ.rpartition(":")[2]
        seen[kind] = {"type": args.typ, **args.inputs}
        return args.name, args.inputs | OUTPUTS.get(kind, {})

    def call(self, args):
        raise NotImplementedError(args.token)


@pulumi.runtime.test
def declare():
    return HermesStack("acme", given["settings"], given["secrets"]).checks


asyncio.set_event_loop(loop := asyncio.new_event_loop())
pulumi.runtime.set_mocks(Mocks(), preview=False)
pulumi.log.error = lambda message, *_: print(message, file=sys.stderr)
try:
    declare()
except pulumi.RunError as error:
    print(error, file=sys.stderr)
finally:
    print(json.dumps(seen | {"imported": "pulumi_docker" in sys.modules}))
    loop.close()  # left to the interpreter's end, it sometimes prints a traceback
