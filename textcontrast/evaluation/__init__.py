"""Metrics, the tasks that they measure, intervals and the report."""
