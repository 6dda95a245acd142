"""All that touches PyMC or PyTensor: read a model, evaluate its density, simulate it, run its samplers."""
