"""The passes that `lowering.pipeline` puts in order."""
