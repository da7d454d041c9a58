"""The sources of exchanges, and the steps that every exchange takes on its way in."""
