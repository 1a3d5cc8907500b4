"""What the commands share: options, the session around each, and reports."""
