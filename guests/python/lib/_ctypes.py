"""Says why `import ctypes` fails. Libraries that can do without it expect an ImportError."""

raise ModuleNotFoundError(
    "ctypes is not available: this sandbox is WebAssembly, and cannot load native libraries",
    name="_ctypes",
)
