"""What is asked of the host: tools, the store and HTTP."""
