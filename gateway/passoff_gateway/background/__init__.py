"""What a gateway does besides answering requests."""
