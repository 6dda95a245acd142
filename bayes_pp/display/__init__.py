"""HTML, LaTeX and plots from plain tables and arrays."""
