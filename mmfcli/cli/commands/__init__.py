"""One file a subcommand. Each reads, calls one public function, and writes."""
