"""One module for each wire format. Each has `ask(call, draft)`, which sends a call and fills in its reply."""
