"""`verify`: put the exact posterior and several samplers side by side."""
