"""Traces, metrics and logs. Spans and counts are folds over the log, so the services know nothing of them."""
