"""The one owner of thread pools."""
