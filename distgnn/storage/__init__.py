"""Folders on a file system or in object storage, behind the same few verbs."""
