"""Alembic's entry point. `llmguard.store.migrate` supplies the connection and its transaction."""

from alembic import context

from llmguard.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True
)
context.run_migrations()
