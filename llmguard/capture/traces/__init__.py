"""Exchanges from OpenTelemetry traces: OTLP to spans, spans to calls, and each call counted once."""
