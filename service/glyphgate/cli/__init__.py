"""The `glyphgate` command: a module per subcommand."""
