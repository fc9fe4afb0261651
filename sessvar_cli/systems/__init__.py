"""Verification systems: how samples become models and probes, and how those are compared.

The stages and a packed model both score through this one interface. Arrays in, arrays out.
"""
