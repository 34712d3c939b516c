"""The `scipy` pack."""
