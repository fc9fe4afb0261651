"""The parts of scripts/benchmark and scripts/compare-bob."""
