"""Write a file whole or not at all."""

import os
import shutil
import tempfile
from pathlib import Path


def replace_file(path: str | os.PathLike[str], content: bytes | memoryview) -> Path:
    """Put `content` at `path`. If that fails, as on a full disk, an earlier file there is untouched."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {target.name}: there is no folder {target.parent}")
    try:
        # Beside the target, since a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:  # named for the file that was asked for, not the draft
        raise OSError(error.errno, error.strerror, str(target)) from error
    return target
