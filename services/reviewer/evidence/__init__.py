"""The judgement of a change: a pure function of its split and of recorded runs of its checks."""
