"""Traces PyTorch modules at the engine's request. docs/architecture.md has the method."""
