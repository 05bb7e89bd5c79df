"""What stands between a call and the queue: joining short calls, and the cache."""
