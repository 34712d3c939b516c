"""Sandboxes for agent frameworks. Each module needs the extra that is named after it."""
