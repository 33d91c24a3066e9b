"""Threads, batching, devices, progress and atomic files: what any program needs."""
