"""HTTP only: a relay that forwards, and a tap that shows each exchange to an observer."""
