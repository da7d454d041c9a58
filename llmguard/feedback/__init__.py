"""Ratings from the app's users."""
