"""Benchmark suites, and reading their logs."""
