"""What people see and type. Every outside word passes through `wording.plain` on its way to the terminal."""
