"""What people see and type. Every outside word passes through `screen.plain` on its way to the terminal."""
