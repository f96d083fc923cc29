"""The ways to divide a graph among workers."""
