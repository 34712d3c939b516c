#!/usr/bin/env python3
"""Builds Ortet's guests, and lays out the host's dependencies, from pinned sources."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # this folder may be an installed, read-only copy
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    from builder.cli import main

    sys.exit(main())
