"""The served models: loading them, and their live, canary and shadow versions."""
