"""Threads, asyncio and signals, on the scheduler."""
