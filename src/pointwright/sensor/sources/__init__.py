"""The kinds of recording, behind one interface."""
