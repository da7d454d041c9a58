"""Alembic's entry point. `llmguard.store.migrate` supplies the connection and the version table."""

from alembic import context

from llmguard.store.tables import metadata

context.configure(**context.config.attributes, target_metadata=metadata, render_as_batch=True)
context.run_migrations()
