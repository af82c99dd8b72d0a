"""Trees and sandboxes for a person, outside any live session: a shell, a folder to edit, a rehearsal."""
