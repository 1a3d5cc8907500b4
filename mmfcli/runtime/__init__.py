"""What every computation stands on: array types, compiling, threads, memory and progress."""
