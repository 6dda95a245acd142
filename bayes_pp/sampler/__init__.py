"""Plan a sweep, compile it, run the chains."""
