"""The Python API: a module for each command, with its report."""
