"""Where a project writes down its commands, one kind of file a module."""
