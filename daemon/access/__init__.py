"""Who is calling and what they may do: callers, keys, file roots and the audit trail."""
