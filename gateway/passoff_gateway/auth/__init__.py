"""Who may do what: the token, signed passes and cross-site rules."""
