"""The scaler: builds an image for each function folder that needs one, and runs its containers by its backlog."""
