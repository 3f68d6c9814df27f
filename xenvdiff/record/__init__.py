"""Runs beside the user's code, in whatever interpreter they chose.

This package keeps to Python 3.7 and torch 1.10, and imports only `vocabulary` of xenvdiff. It takes
numpy and torch from `sys.modules` once the user's code has imported them; only an ONNX model or an
array-like value makes it import numpy itself.
"""
