"""Bios: words, keyword groups and sentiment."""
