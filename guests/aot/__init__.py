"""Precompiles a guest: wasm2c turns its module into C, and clang turns that into native code."""
