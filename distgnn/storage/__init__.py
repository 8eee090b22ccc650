"""Folders on a file system or in object storage, behind one interface."""
