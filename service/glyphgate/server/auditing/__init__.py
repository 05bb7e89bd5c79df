"""A server's side of the review loop: its auditor, and the expiry of its journal."""
