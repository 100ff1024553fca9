"""Takes a scheduled kernel apart into launches and packed constants."""
