"""The model client, its errors, the spend meter and prices."""
