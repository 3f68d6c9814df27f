"""Pairs, measures, judges and ranks the tensors of two captures. Nothing here prints."""
