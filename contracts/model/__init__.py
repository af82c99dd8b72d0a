"""What a session's events mean. Every service and the gateway share this one pure model.

`session` and `task` are the state, and `fold.evolve` applies an event to it. `commands.decide` turns what a person
asks for into the events that record it, or refuses.
"""
