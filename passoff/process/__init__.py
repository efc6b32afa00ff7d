"""What each of Passoff's own processes needs, whatever its role."""
