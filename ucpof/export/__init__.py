"""Writes a classifier for ONNX Runtime."""
