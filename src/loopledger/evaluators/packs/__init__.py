"""The systems that ship with loopledger, each in the public form of a pack."""
