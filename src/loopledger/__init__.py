"""An event-sourced run ledger for LLM agents."""
