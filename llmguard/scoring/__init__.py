"""The job queue, with its budget and its circuit breaker."""
