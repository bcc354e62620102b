"""Noise injection, the papers' data sets and recipes, and result tables."""
