"""Container images, made of this machine's own files, since no registry can be reached."""

import gzip
import io
import json
import platform
import re
import shutil
import struct
import subprocess
import tarfile
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from .programs import installed

COMMANDS = "sh cat echo grep id ls readlink sleep test touch true whoami".split()


def make_root(root: Path, files: Mapping[str, str] = {}) -> Path:
    """BusyBox, and /etc/marker to tell the image from the host."""
    (root / "bin").mkdir(parents=True)
    shutil.copy(installed("/bin/busybox", "busybox-static"), root / "bin")
    for name in COMMANDS:
        (root / "bin" / name).symlink_to("busybox")
    for name, text in {"etc/marker": "inside\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def add_programs(root: Path, programs: Iterable[Path], plugins: Iterable[Path] = ()) -> None:
    """The programs go into /bin. Plug-ins and all libraries keep their paths."""
    programs, plugins = list(programs), list(plugins)
    for program in programs:
        shutil.copy(program, root / "bin")
    listing = subprocess.run(["ldd", *programs, *plugins], capture_output=True, text=True).stdout
    for file in {*plugins, *map(Path, re.findall(r"(/\S+) \(0x", listing))}:
        target = root / file.relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)


def squash(root: Path, image: Path, *options: str) -> Path:
    subprocess.run(["mksquashfs", root, image, "-quiet", "-no-progress", "-noappend", *options],
                   check=True)
    return image


def sif(squashfs: Path, image: Path) -> Path:
    """A SIF file whose one descriptor is for the primary partition."""
    start, data = 8192, squashfs.read_bytes()
    header = struct.pack("<32s10s3s3s16s8q", b"#!/usr/bin/env run-singularity\n", b"SIF_MAGIC",
                         b"01", b"02", b"", 0, 0, 0, 1, 4096, 585, start, len(data))
    descriptor = struct.pack("<i?3I7q128s2i", 0x4004, True, 1, 0, 0, start, len(data), len(data),
                             0, 0, 0, 0, b"", 1, 2)
    image.write_bytes((header.ljust(4096, b"\0") + descriptor).ljust(start, b"\0") + data)
    return image


def layer(entries: Iterable[tuple[str, bytes | Path | None]] = (),
          root: Path | None = None) -> bytes:
    """A tar file of `root`, and then of files' contents, links' targets, and None for folders."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        if root:
            archive.add(root, ".")
        for name, contents in entries:
            member = tarfile.TarInfo(name)
            if contents is None:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
                archive.addfile(member)
            elif isinstance(contents, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(contents)
                archive.addfile(member)
            else:
                member.size = len(contents)
                archive.addfile(member, io.BytesIO(contents))
    return stream.getvalue()


def oci_archive(image: Path, layers: list[bytes], settings: Mapping[str, object] = {}) -> Path:
    files: dict[str, bytes] = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind: str, data: bytes) -> dict[str, object]:
        files[f"blobs/sha256/{sha256(data).hexdigest()}"] = data
        return {"mediaType": f"application/vnd.oci.image.{kind}", "size": len(data),
                "digest": f"sha256:{sha256(data).hexdigest()}"}

    config = {"architecture": {"x86_64": "amd64"}.get(platform.machine(), "arm64"), "os": "linux",
              "config": settings,
              "rootfs": {"type": "layers",
                         "diff_ids": [f"sha256:{sha256(each).hexdigest()}" for each in layers]}}
    manifest = {"schemaVersion": 2, "config": blob("config.v1+json", json.dumps(config).encode()),
                "layers": [blob("layer.v1.tar+gzip", gzip.compress(each, 1)) for each in layers]}
    index = [blob("manifest.v1+json", json.dumps(manifest).encode())]
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": index}).encode()
    image.write_bytes(layer([("blobs", None), ("blobs/sha256", None), *files.items()]))
    return image
