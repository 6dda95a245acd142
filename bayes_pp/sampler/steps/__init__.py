"""The kinds of update, each as a kernel and the function that wires it to a model."""
