"""A model of several files, as a dict from their names to their bytes."""


def write_files(folder, files):
    """Gives the path of the first."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / next(iter(files))
