"""Reaching hosts: one connection each, the operations that run there, and Ansible."""
