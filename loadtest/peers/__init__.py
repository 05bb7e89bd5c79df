"""What runs inside the other servers, in an environment of their own."""
