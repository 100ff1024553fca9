"""What a kernel is: how it is read, written and analysed."""
