"""The history: ended jobs in SQLite or PostgreSQL. Every call blocks. Only gateways import it."""
