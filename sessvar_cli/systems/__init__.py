"""Verification systems. Each is one class: what it needs trained, and how it encodes, enrols and compares."""
