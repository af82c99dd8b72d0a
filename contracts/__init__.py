"""Every message that crosses a process or service boundary, as a frozen model, grouped by the service that owns it."""
