"""What passes are written with: a function read back as formulas, and written anew."""
