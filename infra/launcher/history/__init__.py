"""Time travel: what a session's history says about its past. These modules bring several services' folds together."""
