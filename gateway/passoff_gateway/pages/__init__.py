"""The HTML that visitors see."""
