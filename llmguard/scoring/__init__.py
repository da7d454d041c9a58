"""Works off the job queue: the scorers, their daily budget and the circuit breaker."""
