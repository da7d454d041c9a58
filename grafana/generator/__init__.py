"""Builds the dashboards with the Grafana Foundation SDK."""
