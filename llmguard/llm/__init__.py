"""Calls to models: the client, its errors, the spend meter and prices."""
