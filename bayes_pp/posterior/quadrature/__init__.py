"""Sum and integrate the few dimensions that collapsing leaves."""
