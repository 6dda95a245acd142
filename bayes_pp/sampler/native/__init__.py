"""From expressions and kernels to machine code that runs without Python."""
