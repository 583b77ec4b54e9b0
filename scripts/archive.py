"""Builds the archive that runs on any Linux with glibc 2.28 or later.

    archive.py BUILD-FOLDER

The compiler and the libraries come from conda-forge, which builds against an old glibc. The archive
holds what 'cmake --install' gives, every shared library that it needs but glibc, and their notices.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[1]
GLIBC = "2.28"
ARCH = platform.machine()
CONDA_PLATFORM = "linux-64" if ARCH == "x86_64" else f"linux-{ARCH}"
HEADER_LIBRARIES = ["asio", "cli11", "cpp-expected", "nlohmann_json"]
PACKAGES = [f"gxx_impl_{CONDA_PLATFORM}", f"sysroot_{CONDA_PLATFORM}={GLIBC}", "patchelf",
            "libpmix=5.0", "libhwloc", "libxml2-devel", "zlib", "libprotobuf", "fmt",
            "libgcrypt-devel", "libsqlite", "zstd", *HEADER_LIBRARIES]
# The system's headers for the libraries that Ramify loads at run time, by pkg-config module.
SYSTEM_HEADERS = {"pmix": ["pmix*"], "libfabric": ["rdma"],
                  "libdw": ["elfutils", "libelf.h", "gelf.h", "dwarf.h"]}
# Some packages lack the text of their license. This names a package that has it, and the file.
GNU_LICENSES = {"GPL-3.0": (f"ld_impl_{CONDA_PLATFORM}", "COPYING3"),
                "LGPL-2.1": ("libgcrypt-lib", "COPYING.LIB")}
NOTICES_PREFACE = """\
This archive holds the following software beside Ramify. The folders here hold its notices.
Each library in lib/ is conda-forge's build of the release named, with only its search paths and
debugging data changed, and may be replaced. conda-forge's recipe for a package names its source.
"""


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, env=os.environ | variables)


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"}).strip()


@dataclass
class Toolchain:
    """The conda environment in which the archive is built."""

    prefix: Path

    def tool(self, name: str) -> Path:
        return self.prefix / f"bin/{ARCH}-conda-linux-gnu-{name}"

    def is_in_glibc(self, library: str) -> bool:
        return (self.prefix / f"{ARCH}-conda-linux-gnu/sysroot/lib64" / library).exists()

    def packages(self) -> list[dict[str, Any]]:
        records = sorted(self.prefix.glob("conda-meta/*.json"))
        return [json.loads(record.read_text()) for record in records]

    def install(self) -> None:
        stamp, wanted = self.prefix / "requested", "\n".join(PACKAGES)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"archive: installing a compiler and libraries in {self.prefix}", file=sys.stderr)
        shutil.rmtree(self.prefix, ignore_errors=True)
        # The pin selects the builds of libxml2 and SQLite that do without ICU's 30 MB.
        run("micromamba", "create", "--yes", "--prefix", self.prefix, "--override-channels",
            "--channel", "conda-forge", *PACKAGES,
            CONDA_OVERRIDE_GLIBC=GLIBC, MAMBA_PINNED_PACKAGES="icu<0.0a0")
        self._link_system_headers()
        stamp.write_text(wanted)

    def _link_system_headers(self) -> None:
        """Links them one by one, because their folder may hold the headers of a newer glibc too."""
        for module, patterns in SYSTEM_HEADERS.items():
            folder = Path(output_of("pkg-config", "--variable=includedir", module))
            for header in (path for pattern in patterns for path in folder.glob(pattern)):
                (self.prefix / "include" / header.name).symlink_to(header)
        (self.prefix / "lib/pkgconfig/pmix.pc").write_text(
            f"includedir={self.prefix}/include\nlibdir={self.prefix}/lib\n"
            "Name: pmix\nDescription: conda-forge's library, with the system's headers\n"
            f"Version: {output_of('pkg-config', '--modversion', 'pmix')}\n"
            "Cflags: -I${includedir}\nLibs: -L${libdir} -lpmix\n")


def build(toolchain: Toolchain, folder: Path, root: Path) -> None:
    """Compiles Ramify in `folder`, and installs it under `root`."""
    # The caller's flags and search paths are for this machine, and the archive is for any.
    for name in ["CFLAGS", "CXXFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"]:
        os.environ.pop(name, None)
    run("cmake", "-S", TOP, "-B", folder, "-G", "Ninja", "--log-level=WARNING",
        f"-DCMAKE_C_COMPILER={toolchain.tool('gcc')}",
        f"-DCMAKE_CXX_COMPILER={toolchain.tool('g++')}",
        f"-DCMAKE_PREFIX_PATH={toolchain.prefix}", "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed",
        "-DRAMIFY_STATIC=OFF",
        PKG_CONFIG_LIBDIR=f"{toolchain.prefix}/lib/pkgconfig")
    run("cmake", "--build", folder, "--parallel", output_of("nproc"))
    run("cmake", "--install", folder, "--strip", "--prefix", root)


def bundle(toolchain: Toolchain, root: Path) -> set[str]:
    """Copies the libraries that Ramify needs. Returns their paths within the toolchain."""
    executable = root / "bin/ramify"
    patchelf = toolchain.prefix / "bin/patchelf"

    def libraries_of(file: Path) -> list[str]:
        needed = output_of(patchelf, "--print-needed", file).split()
        return [f"lib/{name}" for name in needed if not toolchain.is_in_glibc(name)]

    plugins = [f"lib/pmix/{file.name}" for file in toolchain.prefix.glob("lib/pmix/*.so")]
    pending, bundled = [*libraries_of(executable), "lib/libpmix.so.2", *plugins], set()
    while pending:
        if (name := pending.pop()) in bundled:
            continue
        bundled.add(name)
        library = root / name
        library.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(toolchain.prefix / name, library)
        if ".debug_info" in output_of(toolchain.tool("readelf"), "--sections", "--wide", library):
            run(toolchain.tool("strip"), "--strip-unneeded", library)
        pending += libraries_of(library)

    def relocate(file: Path, rpath: str) -> None:
        # Unlike DT_RUNPATH, DT_RPATH outranks the caller's LD_LIBRARY_PATH.
        run(patchelf, "--force-rpath", "--set-rpath", rpath, file)
        # Conda writes its prefix into libraries, which then look there for plugins and settings.
        # On another machine, anyone might own that path.
        prefix = os.fsencode(toolchain.prefix)
        nowhere = b"/nonexistent".ljust(len(prefix), b"/")
        file.write_bytes(file.read_bytes().replace(prefix, nowhere))

    relocate(executable, "$ORIGIN/../lib")
    for library in root.glob("lib/ramify/*.so.0"):
        relocate(library, "$ORIGIN")
    for name in bundled:
        relocate(root / name, "$ORIGIN/.." if name in plugins else "$ORIGIN")
    (root / "share/pmix").mkdir()
    for messages in toolchain.prefix.glob("share/pmix/help-*.txt"):
        shutil.copy(messages, root / "share/pmix")
    # Ramify sends these along to a host that lacks it.
    names = bundled | {f"share/pmix/{file.name}" for file in (root / "share/pmix").iterdir()}
    (root / "share/ramify/bundled-files").write_text("".join(f"{name}\n" for name in sorted(names)))
    return bundled


def license_texts(toolchain: Toolchain, package: dict[str, Any]) -> list[Path]:
    """Conda keeps most of them in its cache of packages, and does not install them."""
    cached = Path(package["extracted_package_dir"], "info")
    if not cached.is_dir():
        sys.exit(f"archive: the notices of {package['name']} are no longer in {cached}. "
                 f"Remove {toolchain.prefix}, and try again.")
    installed = [toolchain.prefix / file for file in package["files"] if "share/licenses/" in file]
    return [file for file in [*cached.glob("licenses/**/*"), *installed] if file.is_file()]


def write_notices(toolchain: Toolchain, bundled: set[str], folder: Path) -> None:
    index = [NOTICES_PREFACE]
    packages = {package["name"]: package for package in toolchain.packages()}
    for name, package in packages.items():
        files = sorted(bundled.intersection(package["files"]))
        if not files and name not in HEADER_LIBRARIES:
            continue
        texts = license_texts(toolchain, package)
        for license_name, (holder, file) in GNU_LICENSES.items():
            if package["license"].startswith(license_name):
                texts += [text for text in license_texts(toolchain, packages[holder])
                          if text.name == file]
        (folder / name).mkdir(parents=True)
        for text in texts:
            shutil.copyfile(text, folder / name / text.name)
        if name == "libsqlite":  # It is in the public domain, and says so in its header.
            copy_first_comment(toolchain.prefix / "include/sqlite3.h", folder / name)
        index.append(f"{name} {package['version']}, build {package['build']}\n"
                     f"  License: {package['license']}\n"
                     f"  Files: {' '.join(files) or 'compiled into bin/ramify'}\n")
    for name, header in [("libfabric", "rdma/fabric.h"), ("libdw", "elfutils/libdwfl.h")]:
        (folder / name).mkdir()
        copy_first_comment(toolchain.prefix / "include" / header, folder / name)
        index.append(f"{name}\n  Files: only its headers, compiled into bin/ramify\n")
    (folder / "README").write_text("\n".join(index))


def copy_first_comment(header: Path, folder: Path) -> None:
    (folder / "NOTICE").write_bytes(header.read_bytes().partition(b"*/")[0] + b"*/\n")


def main(build_folder: Path) -> None:
    version = re.findall(r"project\(ramify VERSION (\S+)", (TOP / "CMakeLists.txt").read_text())[0]
    work = build_folder / "archive"
    root = work / f"ramify-{version}-linux-{ARCH}"
    archive = build_folder / f"{root.name}.tar.xz"
    toolchain = Toolchain(work / "toolchain")

    toolchain.install()
    shutil.rmtree(root, ignore_errors=True)
    build(toolchain, work / "build", root)
    write_notices(toolchain, bundle(toolchain, root), root / "share/doc/ramify/third-party")
    run("tar", "--create", "--xz", "--file", archive, "--sort=name", "--owner=0", "--group=0",
        "--numeric-owner", "--mode=u+w,go-w,a+rX", "--directory", work, root.name)
    print(f"archive: wrote {archive}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve())
    except subprocess.CalledProcessError as error:
        sys.exit(f"archive: {Path(error.cmd[0]).name} failed with status {error.returncode}")
