"""What the standard library finds on Linux, and not in a WASI build."""
