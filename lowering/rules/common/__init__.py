"""What the rules of several formats share. It registers no rule."""
