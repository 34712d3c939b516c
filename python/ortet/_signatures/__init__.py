"""Functions' signatures and annotations as JSON Schema."""
