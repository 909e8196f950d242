"""Alembic's entry point. Migrations run inside the store's own write transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
