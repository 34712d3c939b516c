"""What the host grants to a sandbox, from Python's keywords to the library's structs."""
