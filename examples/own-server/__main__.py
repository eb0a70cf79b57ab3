"""A program of your own that hands HermesStack a server whose address is an Output.

Here the address comes from another stack. A resource of any cloud provider works the same way, as in
`server.ipv4_address`.
"""

import pulumi

from hermes_stacks import HermesStack

config = pulumi.Config()
servers = pulumi.StackReference(config.require("servers"))

agent = HermesStack(
    "agent",
    {
        "host": {
            "address": servers.require_output("address"),
            "user": "admin",
            "host_key": servers.require_output("host_key"),
            "key_file": config.get("key_file"),
        },
        "backend": "bubblewrap",
        "network": "none",
    },
    secrets={"OPENROUTER_API_KEY": config.require_secret("openrouter_key")},
)

pulumi.export("checks", agent.checks)
pulumi.export("workspace", agent.workspace)
