"""Plans, noise, accounting and the ledger."""
