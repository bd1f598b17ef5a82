"""How conda's package names differ from PyPI's."""

import re

RENAMED = {
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "torchtriton": "triton",
    "torchvision-cpu": "torchvision",
    "matplotlib-base": "matplotlib",
    "seaborn-base": "seaborn",
    "numpy-base": "numpy",
    "pyarrow-core": "pyarrow",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "pytables": "tables",
    "faiss": "faiss-cpu",
    "msgpack-python": "msgpack",
    "brotli-python": "brotli",
    "python-xxhash": "xxhash",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-fastjsonschema": "fastjsonschema",
    "python-duckdb": "duckdb",
    "python-lmdb": "lmdb",
    "python-build": "build",
    "sentencepiece-python": "sentencepiece",
    "ruamel-yaml-conda": "ruamel-yaml",
    "pyqt": "pyqt5",
    "dask-core": "dask",
    "ray-core": "ray",
}

# System libraries, tools and metapackages. For some, a different package has the same name on the default index.
_CONDA_ONLY = re.compile(
    r"""
    _.* | lib(?!rosa|cst|clang\Z|tmux|sass).* | cuda(?!-python|-bindings|-core|-pathfinder).* | cudnn | nccl
    | cusparselt | magma(-.*)? | nsight-.* | gds-tools | pytorch-(cuda|mutex) | cpuonly | nvidia-driver
    | python(-abi|\.app)? | pip | conda(-.*)? | (micro)?mamba | anaconda(-.*)?
    | mkl(-.*)? | nomkl | intel-(openmp|cmplr-.*) | llvm-openmp | tbb(-devel)? | (open)?blas(-devel)? | mpi
    | (gcc|gxx|gfortran|binutils|ld|sysroot|kernel-headers|clang|clangxx)(-impl)?(-linux-.*)?
    | (c|cxx|fortran)-compiler | compilers | make | pkg-config | rust | go | nodejs | openjdk | perl
    | git(-lfs)? | curl | wget | unzip | tmux | htop | vim | aria2 | pandoc | graphviz | sox | ffmpeg
    | openmpi | mpich | openssl | gnutls
    | bzip2 | xz(-.*)? | zlib(-ng)? | zstd | lz4-c | brotli(-bin)? | snappy | ca-certificates
    | nettle | krb5 | keyutils | c-ares | ncurses | readline | sqlite | tk | tzdata | expat | icu | gettext
    | pcre2? | glib(-tools)? | dbus | yaml(-cpp)? | gmp | mpc | mpfr | sleef | xxhash | zeromq | hdf5 | re2
    | orc | glog | gflags | s2n | aws-(c-.*|checksums|crt-cpp|sdk-cpp) | (arrow|boost|abseil|grpc)-cpp
    | utf8proc | jpeg | giflib | lcms2 | lerc | openjpeg | openh264 | x26[45] | lame | freetype | fontconfig
    | fonts?-.* | cairo | pixman | harfbuzz | qt(\d?-main|-webengine)? | gst(reamer|-plugins-.*) | xorg-.*
    | pthread-stubs | ocl-icd | ucrt | vc | vc14-runtime | vs20\d\d-.* | m2w64-.* | msys2-.*
    """,
    re.VERBOSE,
)


def pypi_name(name: str, build: str | None) -> str | None:
    """Return pip's name for a conda package, or None if only conda has it. Python packages have "py" in `build`."""
    if name in RENAMED:
        return RENAMED[name]
    not_python = build and "py" not in build and re.fullmatch(r"(h[0-9a-f]{7}_)?\d+", build)
    return None if not_python or _CONDA_ONLY.fullmatch(name) else name
