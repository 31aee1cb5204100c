"""The default pilot, and the models of which it is made."""
