"""The operations, and the public functions made of them."""
