"""Row expressions: the form in which every density is held, with their algebra and derivatives."""
