"""What the course's notebooks use besides the library: exercises and sliders."""
