"""Where Passoff meets other libraries."""
