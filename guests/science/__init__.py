"""The `science` pack: the Python guest with numpy, pandas and matplotlib."""
