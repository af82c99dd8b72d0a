"""The conductor: the board, the schedule, the human gates, the merge queue and the session's outcome.
It also keeps tasks out of each other's way, and turns discoveries into tasks.

It hears every service's results, and says what is to happen next. It has no effects of its own.
"""
