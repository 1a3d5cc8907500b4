"""Classical coarsening, in which the next grid is some of this one's rows."""
