"""Add further observations to a model, so that its posterior is that of one fit on all the data."""
