"""Finds, registers and scaffolds parts."""
