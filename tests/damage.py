"""Ways to damage a stored file, and to tell afterwards what became of a folder."""

import os


def flip(path, random):
    """Flip one bit, and set the file's times back."""
    status, content = path.stat(), bytearray(path.read_bytes() or b"\0")
    content[random.randrange(len(content))] ^= 1 << random.randrange(8)
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGES = {
    "flip": flip,
    "truncate": lambda path, random: os.truncate(path, random.randrange(path.stat().st_size or 1)),
    "delete": lambda path, _: path.unlink(),
}


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def put(folder, *names, content=b"mine"):
    """Write files as a user would, and return them as `contents` does."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return dict.fromkeys(names, content)
