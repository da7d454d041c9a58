"""The real sidecar around a simulated model, judge, users and reviewers."""
