"""The review loop: receipts, the journal that a server writes, and the queues made from it."""
