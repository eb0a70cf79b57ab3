# Builds roles/ as a collection: ansible-galaxy collection build
namespace: hermes_stacks
name: host
version: 0.3.0
readme: roles/README.md
authors: [The hermes-stacks project]
description: Prepare a host for a sandboxed Hermes Agent
license: [MIT]
tags: [infrastructure, linux, security]
# All but LICENSE, meta and roles.
build_ignore: ["[!Lmr]*", requirements, "*/__pycache__"]
