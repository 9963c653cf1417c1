"""Generates the VM's instructions from the IR."""
