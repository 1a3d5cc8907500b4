"""The matrix of the rows that are still active, in each way of storing it."""
