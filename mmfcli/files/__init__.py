"""Reading and writing whole files, whatever their format."""
