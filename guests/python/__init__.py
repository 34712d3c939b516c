"""The `python` pack, and the parts of it that other Python guests build on."""
